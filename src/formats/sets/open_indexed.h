#pragma once

#include <filesystem>
#include <functional>

#include "formats/contents.h"
#include "formats/sets/shard_index.h"

namespace loadstone::formats {

/// Opens the shards that the index at `path` names. The index decides for the names that it lists;
/// other tensors in its shards are added with a warning. Throws, naming everything that is missing.
Contents open_indexed(const std::filesystem::path& path, const ShardIndex& index,
                      const std::function<Contents(const std::filesystem::path&)>& open_shard,
                      const Limits& limits);

/// For a shard that is opened alone: marks the FP8 weights whose scales the index beside it gives
/// to another shard, so that they are not cast without them.
void mark_scales_in_other_shards(const io::Place& shard, std::vector<TensorInfo>& tensors,
                                 const Limits& limits);

}  // namespace loadstone::formats
