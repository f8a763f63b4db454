#pragma once

#include <vector>

#include "loadstone/checkpoint.h"
#include "loadstone/export.h"
#include "loadstone/sharding.h"

namespace loadstone::models {

/// Rules for `Checkpoint::shard` that cut a model of a known family as Megatron does:
/// q, k, v, gate, up, their biases, the embedding and the head by rows; o and down by columns, with
/// their biases whole. Each rank's query heads belong to its KV heads, which are copied where there
/// are fewer than ranks. Throws if the config's heads cannot be shared out so, or a layer has a
/// matrix that no rule covers.
LOADSTONE_API std::vector<ShardRule> tensor_parallel_rules(const Checkpoint& checkpoint,
                                                           int world_size);

}  // namespace loadstone::models
