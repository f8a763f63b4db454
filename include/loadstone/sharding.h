#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "loadstone/cxx20.h"

namespace loadstone {

/// A stretch of an axis that is shared out by itself, such as the keys of a fused `qkv_proj`.
struct Segment {
  std::int64_t length = 0;  ///< In values. If 0, what the other segments leave of the axis.
  /// Keeps this many equal parts whole. If there are fewer than ranks, their number must divide
  /// the ranks', and neighbouring ranks get the same part. If 0, any position is a place to cut.
  std::int64_t heads = 0;
};

/// How `Checkpoint::shard` cuts the tensors that `glob` matches.
struct ShardRule {
  std::string glob{};
  int axis = 0;
  std::vector<Segment> segments{};  ///< If none, the whole axis is one.
};

/// One dimension of a mesh cuts an axis as `torch.chunk` does, like a DTensor's `Shard`.
struct MeshCut {
  int axis = 0;
  int rank = 0;  ///< Along that dimension, as `world_size` is.
  int world_size = 1;
  int split_factor = 1;  ///< As in a DTensor's `_StridedShard`.
};

}  // namespace loadstone
