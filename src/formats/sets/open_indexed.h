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

}  // namespace loadstone::formats
