#include "formats/components.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace loadstone::formats {

std::optional<std::size_t> component_of(std::span<const Component> components,
                                        std::string_view name) {
  if (components.empty()) return std::nullopt;
  std::optional<std::size_t> longest;
  for (std::size_t dot = name.find('.'); dot != std::string_view::npos;
       dot = name.find('.', dot + 1)) {
    const std::string_view start = name.substr(0, dot);
    const auto found = std::ranges::lower_bound(components, start, std::less<>(), &Component::name);
    if (found == components.end() || !found->name.starts_with(start)) break;
    if (found->name == start) longest = found - components.begin();
  }
  return longest;
}

Metadata metadata_of_component(std::span<const Component> components, std::size_t index,
                               const Metadata& metadata) {
  Metadata own;
  for (const auto& [key, value] : metadata) {
    const std::optional<std::size_t> owner = component_of(components, key);
    if (!owner) own.try_emplace(key, value);
    if (owner == index) own.insert_or_assign(key.substr(components[index].prefix().size()), value);
  }
  return own;
}

Description describe_component(const Description& whole, std::size_t index) {
  Description own = *whole.components[index].description;
  own.sources = whole.sources;
  own.metadata = metadata_of_component(whole.components, index, whole.metadata);
  own.limits = whole.limits;
  own.file_versions = whole.file_versions;
  if (!whole.family.empty()) own.family = whole.family;
  return own;
}

void set_component_descriptions(Description& whole, std::vector<Description> descriptions) {
  whole.metadata.clear();
  for (std::size_t i = 0; i < descriptions.size(); ++i) {
    for (const auto& entry : descriptions[i].metadata) {
      const auto agrees = [&](const Description& other) {
        const auto found = other.metadata.find(entry.first);
        return found != other.metadata.end() && found->second == entry.second;
      };
      const bool is_shared =
          !component_of(whole.components, entry.first) && std::ranges::all_of(descriptions, agrees);
      whole.metadata.try_emplace(
          is_shared ? entry.first : whole.components[i].prefix() + entry.first, entry.second);
    }
  }
  for (std::size_t i = 0; i < descriptions.size(); ++i) {
    Description& own = descriptions[i];
    own.sources.clear();
    own.metadata.clear();
    own.warnings.clear();
    own.file_versions.clear();
    whole.components[i].description = std::make_shared<const Description>(std::move(own));
  }
}

}  // namespace loadstone::formats
