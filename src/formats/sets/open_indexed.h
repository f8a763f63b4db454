#pragma once

#include <functional>

#include "formats/contents.h"
#include "formats/sets/shard_index.h"
#include "io/path.h"

namespace loadstone::formats {

/// Opens the shards that the index at `path` names. The index decides for the names that it lists;
/// other tensors in its shards are added with a warning. Throws, naming everything that is missing.
Contents open_indexed(const Path& path, const ShardIndex& index,
                      const std::function<Contents(const Path&)>& open_shard, const Limits& limits);

/// For a shard that is opened alone: the names in the index beside it, if it has any. A float of 8
/// bits or fewer, or a matrix of integers, may need scales that another shard holds, so only then
/// is the index read.
std::vector<std::string> names_in_whole_set(const io::Place& shard,
                                            std::span<const TensorInfo> tensors,
                                            const Limits& limits);

}  // namespace loadstone::formats
