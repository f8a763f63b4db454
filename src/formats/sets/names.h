#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "io/path.h"

// A set of weights is named as its single file would be. So `model.safetensors`,
// `model.safetensors.index.json` and `model-00001-of-00002.safetensors` all belong to the set
// `model.safetensors`.

namespace loadstone::formats {

struct ShardNumber {
  std::string set;
  std::uint64_t number = 0;
  std::uint64_t count = 0;
};

std::string index_name(std::string_view set);
/// `number` counts from 1.
std::string shard_name(std::string_view set, std::size_t number, std::size_t count);

/// What the names of the hidden folders in which the set is saved begin with.
std::string staging_prefix(std::string_view set);
/// A folder within such a folder, made just before the index is switched to the staged shards.
inline constexpr const char* kStagedLinks = ".links";

/// Nothing if the name is not an index's.
std::optional<std::string> set_of_index(const std::string& file);
/// Nothing if the name is not a numbered shard's.
std::optional<ShardNumber> number_of_shard(const std::string& file);

/// `model.safetensors` for `model.fp16.safetensors`.
std::string without_variant(std::string_view set);

/// Whether the set is of a format whose shards go without an index.
bool has_no_index(std::string_view set);

/// Whether a file can be written at this path below a folder, and nowhere else.
bool is_plain_relative_path(const Path& path);

/// A path that a server's listing gives. Throws unless it stays within the folder. It may still be
/// no name that this system can store.
std::string checked_listed_path(std::string_view file, std::string_view what,
                                std::string_view text);

/// A path that `file` gives for another file. Throws unless it is a plain relative path.
std::string checked_relative_path(std::string_view file, std::string_view what,
                                  std::string_view text);

/// Whether a file or a folder is the system's or a tool's own, as `.git` and `lost+found` are.
bool is_hidden_entry(std::string_view name);

bool has_weights_extension(std::string_view file);

}  // namespace loadstone::formats
