#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "loadstone/cxx20.h"
#include "loadstone/export.h"

namespace loadstone {

/// A metadata value with the type that its file gave it. safetensors has text only. Copies share a
/// list, since a vocabulary is large.
class LOADSTONE_API MetadataValue {
 public:
  using List = std::vector<MetadataValue>;
  using Variant =
      std::variant<std::string, bool, std::uint8_t, std::int8_t, std::uint16_t, std::int16_t,
                   std::uint32_t, std::int32_t, std::uint64_t, std::int64_t, float, double, List>;

  MetadataValue() = default;
  MetadataValue(std::string text) : value_(std::move(text)) {}
  MetadataValue(std::string_view text) : value_(std::string(text)) {}
  MetadataValue(const char* text) : value_(std::string(text)) {}
  MetadataValue(List list);
  template <class Number>
    requires std::integral<Number> || std::floating_point<Number>
  MetadataValue(Number number) : value_(number) {}

  /// An empty list that remembers the type of `item`, as a typed format needs.
  static MetadataValue empty_list_of(const MetadataValue& item);

  const Variant& value() const noexcept { return list_ ? *list_ : value_; }
  /// Of a list: the index in `Variant` of its first item's type, or of the type it remembers.
  std::size_t item_type() const noexcept;
  /// `text`, `BOOL`, `U32`, `list:F32` and so on, as `ConvertOptions::metadata_type` takes them.
  std::string type_name() const;
  /// Text as it is; anything else as JSON. This is what a text-only format stores.
  /// Throws `Unsupported` for a list with text that is not UTF-8, which JSON cannot hold.
  std::string text() const;

  bool operator==(const MetadataValue& other) const;

 private:
  Variant value_;  // Beside an empty list, a value of the type that it remembers.
  std::shared_ptr<const Variant> list_;
};

using Metadata = std::map<std::string, MetadataValue, std::less<>>;

}  // namespace loadstone
