#include "loadstone/metadata.h"

#include <fmt/format.h>

#include <type_traits>

#include "core/json_text.h"
#include "core/metadata_type.h"

namespace loadstone {
namespace {

std::string to_json(const MetadataValue& metadata) {
  return std::visit(
      []<class T>(const T& value) -> std::string {
        if constexpr (std::is_same_v<T, std::string>) {
          return json_string(value);
        } else if constexpr (std::is_same_v<T, MetadataValue::List>) {
          std::string items;
          for (const MetadataValue& item : value)
            items += (items.empty() ? "" : ",") + to_json(item);
          return "[" + items + "]";
        } else if constexpr (std::is_floating_point_v<T>) {
          return json_number(value);
        } else {
          return fmt::format("{}", value);
        }
      },
      metadata.value());
}

}  // namespace

MetadataValue::MetadataValue(List list) : list_(std::make_shared<Variant>(std::move(list))) {}

MetadataValue MetadataValue::empty_list_of(const MetadataValue& item) {
  MetadataValue list(List{});
  list.value_ = item.list_ ? List{} : item.value_;
  return list;
}

std::size_t MetadataValue::item_type() const noexcept {
  const auto* list = std::get_if<List>(&value());
  if (list == nullptr) return 0;
  return (list->empty() ? value_ : list->front().value()).index();
}

std::string MetadataValue::type_name() const { return MetadataType::of(*this).name(); }

std::string MetadataValue::text() const {
  const auto* text = std::get_if<std::string>(&value());
  return text != nullptr ? *text : to_json(*this);
}

bool MetadataValue::operator==(const MetadataValue& other) const {
  return (list_ && list_ == other.list_) || value() == other.value();
}

}  // namespace loadstone
