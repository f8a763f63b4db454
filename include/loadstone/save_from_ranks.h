#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "loadstone/checkpoint.h"
#include "loadstone/export.h"
#include "loadstone/options.h"
#include "loadstone/sharding.h"

namespace loadstone {

/// The processes that save together. Only short messages pass, and only to and from rank 0. Both
/// functions wait, and must throw if the other rank is gone.
struct RankGroup {
  int rank = 0;
  int world_size = 1;
  std::function<void(int to, std::string_view message)> send{};
  std::function<std::string(int from)> receive{};
};

/// Says what a rank's tensor is a part of.
struct DistributedShape {
  Shape whole{};
  std::vector<MeshCut>
      cuts{};  ///< In the order of the mesh's dimensions. If none, it is a replica.
};

struct RankTensors {
  Checkpoint local;
  /// By name. A tensor that is not here is whole, and is taken from the lowest rank that has it.
  std::map<std::string, DistributedShape, std::less<>> distributed{};
};

/// Saves one ordinary checkpoint from tensors that are cut among ranks. Every rank calls it with
/// the same path, on a file system that they share, and writes its own bytes to their final places.
/// Rank 0 then publishes the files as `save` does, by its own `options`. If any rank fails or is
/// lost, every other throws, and the path holds a whole checkpoint: the old one, unless rank 0 had
/// published the new. `get_tensors` is called once, so that a failure to prepare reaches the other
/// ranks too.
LOADSTONE_API void save_from_ranks(const std::filesystem::path& destination,
                                   const std::function<RankTensors()>& get_tensors,
                                   const RankGroup& ranks, const SaveOptions& options = {});

}  // namespace loadstone
