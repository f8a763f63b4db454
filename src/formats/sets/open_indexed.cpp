#include "formats/sets/open_indexed.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "core/messages.h"
#include "formats/sets/names.h"

namespace loadstone::formats {
namespace {

/// The keys of `ShardIndex::shard_of` that have been found in their shards.
using Found = std::unordered_set<const std::string*>;

void apply_index(const ShardIndex& index, std::size_t shard, Contents& contents, Found& found) {
  std::vector<std::string> unlisted;
  std::vector<std::string> elsewhere;
  std::erase_if(contents.tensors, [&](const TensorInfo& tensor) {
    const auto entry = index.shard_of.find(tensor.name);
    if (entry == index.shard_of.end()) {
      unlisted.push_back(tensor.name);
    } else if (entry->second == shard) {
      found.insert(&entry->first);
    } else {
      elsewhere.push_back(tensor.name);
      contents.layouts.erase(tensor.name);
      return true;
    }
    return false;
  });
  const auto warn = [&](const std::vector<std::string>& names, std::string_view what) {
    if (names.empty()) return;
    contents.description.warnings.push_back(
        {WarningCode::Nonstandard,
         fmt::format("{}: {}: {}", contents.description.place, what, listed(names))});
  };
  warn(unlisted, "loading tensors that the index does not list");
  warn(elsewhere, "ignoring copies of tensors that the index gives to another shard");
}

[[noreturn]] void fail_incomplete(const Path& path, const std::vector<std::string>& shards,
                                  const std::vector<std::string>& tensors) {
  std::string faults;
  if (!shards.empty()) faults += "shards that are missing: " + listed(shards, kMostNamed);
  if (!shards.empty() && !tensors.empty()) faults += "; and ";
  if (!tensors.empty()) {
    faults += "tensors that are missing from their shards: " + listed(tensors, kMostNamed);
  }
  fail(shards.empty() ? ErrorCode::Malformed : ErrorCode::FileNotFound,
       "{}: the index names {}; download them again, or if the index is left from an earlier "
       "export, open the shards without it: move it away and open the folder, or open a list of "
       "the files",
       path.text(), faults);
}

}  // namespace

Contents open_indexed(const Path& path, const ShardIndex& index,
                      const std::function<Contents(const Path&)>& open_shard,
                      const Limits& limits) {
  if (index.shards.empty()) {
    fail(ErrorCode::Malformed, "{}: the index's weight_map is empty", path.text());
  }
  Contents whole;
  whole.description.place = path;
  Found found;
  std::vector<bool> absent(index.shards.size());
  std::vector<std::string> missing_shards;
  for (std::size_t shard = 0; shard < index.shards.size(); ++shard) {
    try {
      Contents part = open_shard(path.parent_path() / index.shards[shard]);
      apply_index(index, shard, part, found);
      append(whole, std::move(part), limits);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::FileNotFound) throw;
      absent[shard] = true;
      missing_shards.push_back(index.shards[shard]);
    }
  }
  if (found.size() != index.shard_of.size()) {
    std::vector<std::string> missing_tensors;
    for (const auto& [name, shard] : index.shard_of) {
      if (!absent[shard] && !found.contains(&name)) missing_tensors.push_back(name);
    }
    fail_incomplete(path, missing_shards, missing_tensors);
  }
  whole.description.metadata.insert(index.metadata.begin(), index.metadata.end());
  return whole;
}

std::vector<std::string> names_in_whole_set(const io::Place& shard,
                                            std::span<const TensorInfo> tensors,
                                            const Limits& limits) {
  const auto may_need_scales = [](const TensorInfo& tensor) {
    const DTypeInfo& type = dtype_info(tensor.dtype);
    if (type.kind == DTypeKind::Float) return type.block_bytes <= type.block_elements;
    const bool is_integer = type.kind == DTypeKind::Signed || type.kind == DTypeKind::Unsigned;
    return is_integer && type.block_bytes <= 4 && tensor.shape.size() >= 2;
  };
  if (std::ranges::none_of(tensors, may_need_scales)) return {};
  const std::optional<ShardNumber> number = number_of_shard(shard.path.filename());
  if (!number) return {};
  const io::Place index = shard.parent() / index_name(number->set);
  if (!index.exists()) return {};

  std::vector<std::string> names;
  for (const auto& [name, place] : read_shard_index(*index.open(), "{", limits).shard_of) {
    names.push_back(name);
  }
  return names;
}

}  // namespace loadstone::formats
