#include "core/metadata_type.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <type_traits>
#include <utility>
#include <variant>

#include "core/strings.h"

namespace loadstone {
namespace {

using MetadataItem = MetadataType::Item;

template <std::floating_point Number>
std::optional<Number> number_filling(std::string_view text) {
  return parse_real<Number>(text);
}

template <std::integral Number>
std::optional<Number> number_filling(std::string_view text) {
  Number number{};
  const auto [stop, fault] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (fault != std::errc() || stop != text.data() + text.size()) return std::nullopt;
  return number;
}

template <class Number>
std::optional<MetadataValue> parse_metadata_number(std::string_view text) {
  if (const auto number = number_filling<Number>(text)) return *number;
  if constexpr (std::is_integral_v<Number>) {
    // A whole number may be written `4096.0` or `1e6`, as long as a double holds it exactly.
    const auto real = number_filling<double>(text);
    if (real && std::trunc(*real) == *real && std::abs(*real) < 0x1p53) {
      const auto whole = static_cast<std::int64_t>(*real);
      if (std::in_range<Number>(whole)) return static_cast<Number>(whole);
    }
  }
  return std::nullopt;
}

std::optional<MetadataValue> parse_metadata_bool(std::string_view text) {
  const std::string word = to_lower(text);
  if (word == "true" || word == "1") return true;
  if (word == "false" || word == "0") return false;
  return std::nullopt;
}

struct MetadataScalar {
  std::string_view name;
  std::array<std::string_view, 3> aliases;
  std::optional<MetadataValue> (*parse)(std::string_view text);
};

/// In the order of `MetadataType::Item`.
constexpr auto kMetadataScalars = std::to_array<MetadataScalar>({
    {"text",
     {"str", "string"},
     [](std::string_view text) { return std::optional<MetadataValue>(text); }},
    {"BOOL", {"boolean"}, parse_metadata_bool},
    {"U8", {"uint8"}, parse_metadata_number<std::uint8_t>},
    {"I8", {"int8"}, parse_metadata_number<std::int8_t>},
    {"U16", {"uint16"}, parse_metadata_number<std::uint16_t>},
    {"I16", {"int16"}, parse_metadata_number<std::int16_t>},
    {"U32", {"uint32"}, parse_metadata_number<std::uint32_t>},
    {"I32", {"int32"}, parse_metadata_number<std::int32_t>},
    {"U64", {"uint64"}, parse_metadata_number<std::uint64_t>},
    {"I64", {"int64"}, parse_metadata_number<std::int64_t>},
    {"F32", {"float32", "fp32", "float"}, parse_metadata_number<float>},
    {"F64", {"float64", "fp64", "double"}, parse_metadata_number<double>},
});
static_assert(kMetadataScalars.size() + 1 == std::variant_size_v<MetadataValue::Variant>);

const MetadataScalar& metadata_scalar(MetadataItem item) {
  return kMetadataScalars.at(static_cast<std::size_t>(item));
}

std::string_view without_white_space_around(std::string_view text) {
  constexpr std::string_view kWhiteSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kWhiteSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
}

/// A list of what `convert` makes of each of `items`, or nothing if it makes nothing of one.
std::optional<MetadataValue> metadata_list_of(MetadataItem type, const auto& items,
                                              const auto& convert) {
  if (items.empty()) {
    return MetadataValue::empty_list_of(metadata_scalar(type).parse("0").value_or(""));
  }
  MetadataValue::List list;
  list.reserve(items.size());
  for (const auto& item : items) {
    std::optional<MetadataValue> value = convert(item);
    if (!value) return std::nullopt;
    list.push_back(std::move(*value));
  }
  return list;
}

std::optional<MetadataValue> parse_metadata_list(std::string_view text, MetadataItem type) {
  const auto json = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_array()) return std::nullopt;
  return metadata_list_of(
      type, json, [&](const nlohmann::json& item) -> std::optional<MetadataValue> {
        if (!item.is_primitive() || item.is_string() != (type == MetadataItem::Text)) return {};
        return metadata_scalar(type).parse(item.is_string() ? item.get<std::string>()
                                                            : item.dump());
      });
}

}  // namespace

MetadataType MetadataType::of(const MetadataValue& value) {
  const bool is_list = std::holds_alternative<MetadataValue::List>(value.value());
  return {static_cast<Item>(is_list ? value.item_type() : value.value().index()), is_list};
}

std::optional<MetadataType> MetadataType::named(std::string_view name) {
  std::string scalar = to_lower(name);
  // `list:u32`, `list[u32]`, `array[u32]`, `[u32]` and `u32[]`. One group matches at most.
  const RE2 list(R"((?:list|array):(\w+)|(?:list|array|arr)?\[(\w+)\]|(\w+)\[\])");
  const bool is_list = RE2::FullMatch(scalar, list) && RE2::Replace(&scalar, list, R"(\1\2\3)");
  const auto found = std::ranges::find_if(kMetadataScalars, [&](const MetadataScalar& each) {
    return scalar == to_lower(each.name) || std::ranges::count(each.aliases, scalar) > 0;
  });
  if (scalar.empty() || found == kMetadataScalars.end()) return std::nullopt;
  return MetadataType{static_cast<Item>(found - kMetadataScalars.begin()), is_list};
}

std::vector<std::string_view> MetadataType::scalar_names() {
  std::vector<std::string_view> names(kMetadataScalars.size());
  std::ranges::transform(kMetadataScalars, names.begin(), &MetadataScalar::name);
  return names;
}

std::vector<std::string_view> MetadataType::scalar_aliases() {
  std::vector<std::string_view> aliases;
  for (const MetadataScalar& each : kMetadataScalars)
    std::ranges::remove_copy(each.aliases, std::back_inserter(aliases), std::string_view());
  return aliases;
}

std::string MetadataType::name() const {
  return fmt::format("{}{}", is_list ? "list:" : "",
                     item == Item::List ? "list" : metadata_scalar(item).name);
}

std::optional<MetadataValue> parse_metadata_value(std::string_view text, MetadataType type) {
  if (type.item == MetadataItem::List) return std::nullopt;
  if (type.is_list) return parse_metadata_list(text, type.item);
  if (type.item != MetadataItem::Text) text = without_white_space_around(text);
  return metadata_scalar(type.item).parse(text);
}

std::optional<MetadataValue> retyped(const MetadataValue& value, MetadataType type) {
  if (MetadataType::of(value) == type) return value;
  if (const auto* list = std::get_if<MetadataValue::List>(&value.value());
      list != nullptr && type.is_list) {
    return metadata_list_of(type.item, *list,
                            [&](const MetadataValue& item) { return retyped(item, {type.item}); });
  }
  // As text, an F32 has the fewest digits that give it back, rather than those of a double.
  if (const auto* single = std::get_if<float>(&value.value());
      single != nullptr && type == MetadataType{}) {
    return fmt::to_string(*single);
  }
  return parse_metadata_value(value.text(), type);
}

}  // namespace loadstone
