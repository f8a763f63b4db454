#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats/format.h"

namespace loadstone::formats {

/// A `model.safetensors.index.json`.
struct ShardIndex {
  std::vector<std::string> shards;  ///< Relative paths that stay within the index's folder.
  std::map<std::string, std::size_t, std::less<>> shard_of;  ///< Tensor name to index in `shards`.
  Metadata metadata;  ///< Without the totals, which describe the set and not the model.
};

/// The shards come sorted. `head` is the source's `read_head`.
ShardIndex read_shard_index(const Source& source, std::string_view head, const Limits& limits);

/// As transformers writes it, with `folder_prefix` before each shard's name.
std::string shard_index_json(const ShardIndex& index, std::uint64_t total_size,
                             std::string_view folder_prefix);

}  // namespace loadstone::formats
