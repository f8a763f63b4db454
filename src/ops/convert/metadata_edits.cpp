#include "ops/convert/metadata_edits.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <map>
#include <utility>
#include <variant>
#include <vector>

#include "core/messages.h"
#include "core/metadata_type.h"
#include "core/strings.h"
#include "formats/sets/side_files.h"
#include "io/file.h"
#include "io/folder.h"
#include "loadstone/architectures.h"
#include "loadstone/display.h"
#include "models/gguf/key_types.h"

namespace loadstone::ops {
namespace {

/// A key's new value, before it has a type.
struct GivenValue {
  std::string text;
  std::string_view flag;
  std::string description;  ///< For messages: the text in quotes, or the file that held it.
};

using GivenValues = std::map<std::string, GivenValue>;

std::string read_metadata_file(const Path& path, const Limits& limits) {
  if (io::kind_of(path).value_or(io::system::Kind::File) != io::system::Kind::File) {
    fail(ErrorCode::Io, "{}: not a regular file, which --metadata-file needs", path.text());
  }
  const std::string content = formats::read_side_file(io::File(path), limits);
  // Without its byte-order mark, UTF-16 may pass for UTF-8 that has NULs in it.
  if (!simdjson::validate_utf8(content) || content.find('\0') != std::string::npos) {
    const bool is_utf16 = content.starts_with("\xFF\xFE") || content.starts_with("\xFE\xFF");
    fail(ErrorCode::Malformed, "{}: {}; save it as UTF-8 for --metadata-file", path.text(),
         is_utf16 ? "it begins with the byte-order mark of UTF-16" : "it is not UTF-8 text");
  }
  return std::string(without_byte_order_mark(content));
}

GivenValues given_values(const ConvertOptions& options) {
  GivenValues given;
  for (const auto& [key, text] : options.metadata) {
    given[key] = {text, "--metadata", in_quotes(text)};
  }
  for (const auto& [key, path] : options.metadata_file) {
    given[key] = {read_metadata_file(path, options.limits), "--metadata-file",
                  "the content of " + Path(path).text()};
  }
  return given;
}

MetadataType forced_type(std::string_view key, std::string_view name) {
  if (const auto type = MetadataType::named(name)) return *type;
  fail(ErrorCode::InvalidArgument,
       "--metadata-type: unknown type {} for {}{}, and lists such as list:I32", in_quotes(name),
       in_quotes(key),
       detail::among_choices(name, "types", MetadataType::scalar_names(),
                             MetadataType::scalar_aliases()));
}

/// `a number of type U32 or a JSON list of type list:I32`
std::string described_types(std::span<const MetadataType> types) {
  std::vector<std::string> texts;
  for (const MetadataType type : types) {
    if (type.is_list) {
      texts.push_back("a JSON list of type " + type.name());
    } else if (type.item == MetadataType::Item::Bool) {
      texts.emplace_back("true or false");
    } else {
      texts.push_back(type == MetadataType{} ? "text" : "a number of type " + type.name());
    }
  }
  return alternatives(texts);
}

/// Sets and retypes the keys of one checkpoint's metadata.
class MetadataEditor {
 public:
  MetadataEditor(Metadata& metadata, const GivenValues& given, bool is_gguf, JobWarnings& warnings)
      : metadata_(metadata), is_gguf_(is_gguf), warnings_(warnings) {
    const std::string key = "general.architecture";
    if (const auto changed = given.find(key); changed != given.end()) {
      architecture_ = changed->second.text;
    } else if (const auto stored = metadata.find(key); stored != metadata.end()) {
      if (const auto* name = std::get_if<std::string>(&stored->second.value()))
        architecture_ = *name;
    }
  }

  /// Gives the value one of llama.cpp's types for the key, or else the type that the key has.
  void set(const std::string& key, const GivenValue& given) {
    const std::span<const MetadataType> known = llama_cpp_types(key);
    std::vector<MetadataType> types(known.begin(), known.end());
    const auto old = metadata_.find(key);
    if (old != metadata_.end()) {
      const MetadataType old_type = MetadataType::of(old->second);
      if (known.empty()) types.push_back(old_type);
      std::ranges::stable_partition(types, [&](MetadataType type) { return type == old_type; });
    }
    if (types.empty()) types.push_back({MetadataType::Item::Text});
    for (const MetadataType type : types) {
      if (auto value = parse_metadata_value(given.text, type)) {
        metadata_[key] = std::move(*value);
        return;
      }
    }
    fail(ErrorCode::InvalidArgument,
         "{}: {}{} holds {}, which {} is not; to force another type, add --metadata-type {}=TYPE",
         given.flag, known.empty() ? "" : "for llama.cpp, ", in_quotes(key), described_types(types),
         given.description, key);
  }

  void set_as(const std::string& key, const GivenValue& given, MetadataType type) {
    force(key, parse_metadata_value(given.text, type), given.description, type);
  }

  void retype(const std::string& key, MetadataType type) {
    const auto old = metadata_.find(key);
    if (old == metadata_.end()) {
      std::vector<std::string_view> keys;
      for (const auto& entry : metadata_) keys.emplace_back(entry.first);
      fail(ErrorCode::InvalidArgument,
           "--metadata-type: there is no key {}, and neither --metadata nor --metadata-file sets "
           "it{}",
           in_quotes(key), did_you_mean(key, keys));
    }
    const bool is_list = MetadataType::of(old->second).is_list;
    force(key, retyped(old->second, type),
          is_list ? "its list" : "its value " + in_quotes(old->second.text()), type);
  }

 private:
  void force(const std::string& key, std::optional<MetadataValue> value,
             std::string_view description, MetadataType type) {
    if (!value) {
      fail(ErrorCode::InvalidArgument, "--metadata-type: {} is to hold {}, which {} is not",
           in_quotes(key), described_types({&type, 1}), description);
    }
    const std::span<const MetadataType> known = llama_cpp_types(key);
    if (!known.empty() && std::ranges::count(known, type) == 0) {
      warnings_.warn("--metadata-type: llama.cpp reads {} as {}, and may refuse it as {}",
                     in_quotes(key), known.front().name(), type.name());
    }
    metadata_[key] = std::move(*value);
  }

  /// Empty unless the target is GGUF. Warns of a key that begins with another architecture's name.
  std::span<const MetadataType> llama_cpp_types(std::string_view key) {
    if (!is_gguf_) return {};
    auto types = models::gguf::types_of_key(key, architecture_);
    if (!types.empty()) return types;
    const std::string_view prefix = key.substr(0, key.find('.'));
    if (std::ranges::count(models::architectures(), prefix, &models::Architecture::gguf) == 0) {
      return {};
    }
    types = models::gguf::types_of_key(key, prefix);
    if (!types.empty() && !architecture_.empty()) {
      warnings_.warn("llama.cpp will ignore {}: the keys of this model begin with {}",
                     in_quotes(key), in_quotes(architecture_ + "."));
    }
    return types;
  }

  Metadata& metadata_;
  bool is_gguf_;
  JobWarnings& warnings_;
  std::string architecture_;  // As it is after the edits. Empty if the metadata names none.
};

}  // namespace

void check_metadata_usage(const ConvertOptions& options) {
  const auto require_keys = [](const auto& by_key, std::string_view flag) {
    if (by_key.contains("")) fail(ErrorCode::InvalidArgument, "a key of {} is empty", flag);
  };
  require_keys(options.metadata, "--metadata");
  require_keys(options.metadata_type, "--metadata-type");
  require_keys(options.metadata_file, "--metadata-file");
  for (const auto& [key, name] : options.metadata_type) forced_type(key, name);
  for (const auto& [key, path] : options.metadata_file) {
    if (path.empty()) {
      fail(ErrorCode::InvalidArgument, "--metadata-file names no file for {}", in_quotes(key));
    }
    if (options.metadata.contains(key)) {
      fail(ErrorCode::InvalidArgument, "--metadata and --metadata-file both set {}",
           in_quotes(key));
    }
  }
}

std::optional<Metadata> edited_metadata(const Metadata& original, const ConvertTarget& target,
                                        const ConvertOptions& options, JobWarnings& warnings) {
  Metadata metadata = original;
  for (const std::string& key : options.drop_metadata) {
    if (!original.contains(key)) warnings.warn("--drop-metadata \"{}\" matches no key", key);
    metadata.erase(key);
  }
  const GivenValues given = given_values(options);
  MetadataEditor editor(metadata, given, target.kind == ConvertTarget::Kind::Gguf, warnings);
  for (const auto& [key, value] : given) {
    if (!options.metadata_type.contains(key)) editor.set(key, value);
  }
  for (const auto& [key, name] : options.metadata_type) {
    if (const auto value = given.find(key); value != given.end()) {
      editor.set_as(key, value->second, forced_type(key, name));
    } else {
      editor.retype(key, forced_type(key, name));
    }
  }
  // Empty lists are equal whatever the type of their items, so `==` may miss a change of type.
  if (options.metadata_type.empty() && metadata == original) return std::nullopt;
  return metadata;
}

}  // namespace loadstone::ops
