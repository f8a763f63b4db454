#include "formats/sets/names.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "core/messages.h"
#include "core/strings.h"
#include "formats/format.h"
#include "io/system/system.h"

namespace loadstone::formats {
namespace {

std::string before_extension(std::string_view file, std::string_view inserted) {
  const Path path(file);
  return fmt::format("{}{}{}", path.stem(), inserted, path.extension());
}

}  // namespace

std::string index_name(std::string_view set) { return fmt::format("{}.index.json", set); }

std::string shard_name(std::string_view set, std::size_t number, std::size_t count) {
  return before_extension(set, fmt::format("-{:05}-of-{:05}", number, count));
}

std::string staging_prefix(std::string_view set) { return fmt::format(".{}.saving-", set); }

std::optional<std::string> set_of_index(const std::string& file) {
  // transformers puts a variant after "index": model.safetensors.index.fp16.json.
  static const RE2 pattern(R"((?i)(.+)\.index(\.\w+)?\.json)", RE2::Latin1);
  std::string set;
  std::string variant;
  if (!RE2::FullMatch(file, pattern, &set, &variant) || !has_weights_extension(set)) {
    return std::nullopt;
  }
  return before_extension(set, variant);
}

std::optional<ShardNumber> number_of_shard(const std::string& file) {
  static const RE2 pattern(R"((.+)-(\d+)-of-(\d+)(\..+))", RE2::Latin1);
  ShardNumber shard;
  std::string suffix;
  if (!has_weights_extension(file) ||
      !RE2::FullMatch(file, pattern, &shard.set, &shard.number, &shard.count, &suffix)) {
    return std::nullopt;
  }
  // Some writers number the whole name: model.safetensors-00001-of-00002.safetensors.
  if (!shard.set.ends_with(suffix)) shard.set += suffix;
  return shard;
}

std::string without_variant(std::string_view set) {
  const Path path(set);
  return Path(path.stem()).stem() + path.extension();
}

bool has_no_index(std::string_view set) {
  return std::ranges::any_of(all_formats(), [&](const Format& format) {
    return format.sharding == Sharding::Numbered &&
           to_lower(set).ends_with(format.extensions.front());
  });
}

bool is_plain_relative_path(const Path& path) {
  return !path.has_root() && std::ranges::all_of(path.names(), [](std::string_view name) {
    return name != ".." && io::system::is_plain_name(name);
  });
}

std::string checked_listed_path(std::string_view file, std::string_view what,
                                std::string_view text) {
  const Path path(text);
  if (path.has_root() || std::ranges::count(path.names(), "..") != 0) {
    fail(ErrorCode::Malformed, "{}: {} {} leaves the folder", file, what, in_quotes(text));
  }
  if (text.empty() || text.find('\0') != std::string_view::npos) {
    fail(ErrorCode::Malformed, "{}: {} is not a file's name", file, in_quotes(text));
  }
  return path.lexically_normal();
}

std::string checked_relative_path(std::string_view file, std::string_view what,
                                  std::string_view text) {
  std::string path = checked_listed_path(file, what, text);
  if (!is_plain_relative_path(path)) {
    fail(ErrorCode::Malformed, "{}: {} is no name for a file on this system", file,
         in_quotes(text));
  }
  return path;
}

bool is_hidden_entry(std::string_view name) {
  return name.starts_with('.') || name == "lost+found";
}

bool has_weights_extension(std::string_view file) {
  return is_weights_extension(Path(file).extension());
}

}  // namespace loadstone::formats
