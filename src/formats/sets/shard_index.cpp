#include "formats/sets/shard_index.h"

#include <algorithm>

#include "core/json_text.h"
#include "core/messages.h"
#include "core/strings.h"
#include "formats/json.h"
#include "formats/read_json.h"
#include "formats/sets/names.h"
#include "formats/within_memory.h"
#include "io/path.h"

namespace loadstone::formats {
namespace {

using simdjson::SUCCESS;
namespace dom = simdjson::dom;

/// Numbers the shards that the weight map names, filling `index.shards`.
std::map<std::string_view, std::size_t> number_shards(const Source& source, dom::object weight_map,
                                                      const Limits& limits, ShardIndex& index) {
  std::map<std::string_view, std::size_t> numbers;
  for (const auto [name, value] : weight_map) {
    std::string_view shard;
    if (value.get(shard) != SUCCESS) {
      fail(ErrorCode::Malformed, "{}: the shard of tensor {} is {}, not a file's name",
           source.name(), in_quotes(name), in_quotes(text_of(value)));
    }
    if (!numbers.try_emplace(shard).second) continue;
    check_limit(source.name(), "the number of files so far", numbers.size(), limits.files, "files");
  }
  // Two spellings of one path are one shard.
  std::map<std::string, std::vector<std::size_t*>> spellings;
  for (auto& [shard, number] : numbers) {
    spellings[checked_relative_path(source.name(), "the shard path", shard)].push_back(&number);
  }
  for (const auto& [path, slots] : spellings) {
    for (std::size_t* number : slots) *number = index.shards.size();
    index.shards.push_back(path);
  }
  return numbers;
}

simdjson::padded_string strict_text(const Source& source, const Limits& limits) {
  std::string text = read_json(source, limits, "weight_map");
  text.erase(0, text.size() - without_byte_order_mark(text).size());
  return {with_non_finite_numbers_quoted(std::move(text))};
}

ShardIndex parse_shard_index(const Source& source, std::string_view head, const Limits& limits) {
  head = without_byte_order_mark(head);
  const std::string first_line = in_quotes(head.substr(0, head.find_first_of("\r\n")));
  const JsonObject json(source, strict_text(source, limits), "the text that begins " + first_line,
                        limits);
  dom::object weight_map;
  if (json.fields()["weight_map"].get(weight_map) != SUCCESS) {
    fail(ErrorCode::UnknownFormat,
         "{}: this is JSON text with no weight_map, so neither a checkpoint nor a shard index; its "
         "first line is {}",
         source.name(), first_line);
  }
  check_limit(source.name(), "the number of tensors", weight_map.size(), limits.tensors, "tensors");

  ShardIndex index;
  const auto numbers = number_shards(source, weight_map, limits, index);
  for (const auto [name, value] : weight_map) {
    const std::size_t shard = numbers.at(value.get_string().value_unsafe());
    const std::size_t earlier =
        index.shard_of.emplace_hint(index.shard_of.end(), name, shard)->second;
    if (earlier != shard) {
      fail(ErrorCode::DuplicateName, "{}: the name {} occurs twice: for {} and for {}",
           source.name(), in_quotes(name), in_quotes(index.shards[earlier]),
           in_quotes(index.shards[shard]));
    }
  }
  if (dom::object metadata; json.fields()["metadata"].get(metadata) == SUCCESS) {
    for (const auto [key, value] : metadata) {
      if (key != "total_size" && key != "total_parameters") {
        index.metadata.insert_or_assign(std::string(key), text_of(value));
      }
    }
  }
  return index;
}

}  // namespace

ShardIndex read_shard_index(const Source& source, std::string_view head, const Limits& limits) {
  return within_memory(source.name(), [&] { return parse_shard_index(source, head, limits); });
}

std::string shard_index_json(const ShardIndex& index, std::uint64_t total_size,
                             std::string_view folder_prefix) {
  std::vector<std::string> paths;
  paths.reserve(index.shards.size());
  for (const std::string& shard : index.shards) {
    paths.push_back(json_string(std::string(folder_prefix) + shard));
  }
  std::string json = fmt::format(
      "{{\n  \"metadata\": {{\n    \"total_size\": {}\n  }},\n  \"weight_map\": {{", total_size);
  for (const auto& [name, shard] : index.shard_of) {
    json += fmt::format("{}\n    {}: {}", json.back() == '{' ? "" : ",", json_string(name),
                        paths[shard]);
  }
  return json + "\n  }\n}\n";
}

}  // namespace loadstone::formats
