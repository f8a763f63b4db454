#pragma once

#include <string>
#include <vector>

#include "formats/pytorch/arrays.h"
#include "formats/pytorch/mesh_cuts.h"

// A pickled DTensor or ShardedTensor, which has one rank's values and says where those belong.

namespace loadstone::formats::pytorch {

bool is_distributed_tensor(const pickle::Value& value);

/// Where a local tensor belongs. If it has no values, `held` says nothing.
struct PlaceInWhole {
  Shape whole;
  HeldRanges held;
};

struct LocalShard {
  Array array;
  PlaceInWhole place;
};

/// There is at least one, which may be empty. Throws if the shards are no boxes of the tensor's
/// values. Its errors name neither the file nor the tensor.
std::vector<LocalShard> local_shards(const pickle::Value& tensor, const ArrayFinder& finder,
                                     Budget& budget);

}  // namespace loadstone::formats::pytorch
