#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loadstone/metadata.h"

namespace loadstone {

/// The type of a metadata value: a scalar, or a list of items of one type.
struct MetadataType {
  /// In the order of `MetadataValue::Variant`. Only a list's items are ever `List`.
  enum class Item : std::uint8_t {
    Text,
    Bool,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F32,
    F64,
    List,
  };

  Item item = Item::Text;
  bool is_list = false;

  static MetadataType of(const MetadataValue& value);
  /// Takes what `name` gives and the usual aliases, in any letter case. It takes no list of lists.
  static std::optional<MetadataType> named(std::string_view name);
  /// The names of the scalar types, and their other spellings, for messages.
  static std::vector<std::string_view> scalar_names();
  static std::vector<std::string_view> scalar_aliases();

  /// `text`, `BOOL`, `U32`, `list:F32`
  std::string name() const;

  bool operator==(const MetadataType&) const = default;
};

/// Reads `text` as a value of `type`, or gives nothing if it is none or does not fit. A list is
/// written as JSON. White space around anything but text is ignored.
std::optional<MetadataValue> parse_metadata_value(std::string_view text, MetadataType type);

/// The same value in another type, or nothing if it does not fit. Text is parsed.
std::optional<MetadataValue> retyped(const MetadataValue& value, MetadataType type);

}  // namespace loadstone
