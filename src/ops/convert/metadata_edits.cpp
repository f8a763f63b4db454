#include "ops/convert/metadata_edits.h"

#include <fmt/format.h>

#include <charconv>
#include <type_traits>
#include <utility>
#include <variant>

namespace loadstone::ops {
namespace {

/// Parses a new value for `key` as the type that its `old` value has. A list is refused.
MetadataValue parse_metadata(std::string_view key, const std::string& text,
                             const MetadataValue& old) {
  const auto refusal = [&](std::string_view type) {
    return Error(ErrorCode::InvalidArgument,
                 fmt::format("--metadata: \"{0}\" holds {1}, which \"{2}\" is not; to make it "
                             "text, also pass --drop-metadata {0}",
                             key, type, text));
  };
  return std::visit(
      [&]<class T>(const T& /*old*/) -> MetadataValue {
        if constexpr (std::is_same_v<T, std::string>) {
          return text;
        } else if constexpr (std::is_same_v<T, MetadataValue::List>) {
          throw refusal("a list");
        } else if constexpr (std::is_same_v<T, bool>) {
          if (text != "true" && text != "false") throw refusal("true or false");
          return text == "true";
        } else {
          T number{};
          const char* end = text.data() + text.size();
          const auto [stop, fault] = std::from_chars(text.data(), end, number);
          if (fault == std::errc() && stop == end) return number;
          throw refusal(fmt::format("a number of type {}", to_string(dtype_of<T>)));
        }
      },
      old.value());
}

}  // namespace

std::optional<Metadata> edited_metadata(const Metadata& original, const ConvertOptions& options,
                                        JobWarnings& warnings) {
  Metadata metadata = original;
  for (const std::string& key : options.drop_metadata) {
    if (!original.contains(key)) warnings.warn("--drop-metadata \"{}\" matches no key", key);
    metadata.erase(key);
  }
  for (const auto& [key, text] : options.metadata) {
    MetadataValue& value = metadata[key];  // A key that is new starts as empty text.
    value = parse_metadata(key, text, value);
  }
  return metadata == original ? std::nullopt : std::optional(std::move(metadata));
}

}  // namespace loadstone::ops
