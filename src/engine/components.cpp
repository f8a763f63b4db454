#include "engine/components.h"

#include <algorithm>
#include <utility>

#include "core/messages.h"
#include "formats/components.h"

namespace loadstone::engine {

bool consists_of_components(const Checkpoint& checkpoint) {
  const auto& components = Catalog::of(checkpoint).origin().description.components;
  return !components.empty() &&
         std::ranges::all_of(checkpoint.infos(), [&](const TensorInfo& info) {
           return formats::component_of(components, info.name).has_value();
         });
}

std::vector<Checkpoint> split_components(const Checkpoint& whole) {
  const Catalog& catalog = Catalog::of(whole);
  const formats::Description& description = catalog.origin().description;
  std::vector<Entries> entries(description.components.size());
  std::vector<std::string> strays;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    TensorInfo info = catalog.info(i);
    const std::optional<std::size_t> owner =
        formats::component_of(description.components, info.name);
    if (!owner) {
      strays.push_back(std::move(info.name));
      continue;
    }
    Entries& own = entries[*owner];
    // Decoding one component must not rewrite the config of another, whose tensors are as stored.
    own.scales_changed |= catalog.entries().scales_changed && !info.location;
    info.name.erase(0, description.components[*owner].prefix().size());
    own.add(std::move(info), catalog.step(i));
  }
  if (!strays.empty()) {
    fail(ErrorCode::InvalidArgument,
         "{}: these tensors belong in none of its subfolders: {}; a name must begin with one of {} "
         "and a dot. To save other names, save to a file, or open one subfolder",
         catalog.place(), listed(strays, 3), listed(whole.components()));
  }
  std::vector<Checkpoint> views;
  views.reserve(entries.size());
  for (std::size_t i = 0; i < entries.size(); ++i) {
    entries[i].was_cast = catalog.entries().was_cast;
    views.push_back(Catalog::make(catalog.origin().of_component(i), std::move(entries[i])));
  }
  return views;
}

Checkpoint change_components(
    const Checkpoint& whole,
    const std::function<Checkpoint(const Checkpoint&, const formats::Component&)>& change) {
  const Catalog& catalog = Catalog::of(whole);
  formats::Description description = catalog.origin().description;
  std::vector<formats::Description> descriptions;
  Entries entries;
  for (const Checkpoint& view : split_components(whole)) {
    const formats::Component& component = description.components[descriptions.size()];
    const Checkpoint changed = view.size() == 0 ? view : change(view, component);
    Entries own = Catalog::of(changed).entries();
    for (TensorInfo& info : own.infos) info.name.insert(0, component.prefix());
    entries.inherit_changes(own);
    entries.append(std::move(own));
    descriptions.push_back(Catalog::of(changed).origin().description);
  }
  formats::set_component_descriptions(description, std::move(descriptions));
  return catalog.view(std::move(description), std::move(entries));
}

Selector under_prefix(std::string prefix, Selector in_whole) {
  return [prefix = std::move(prefix), in_whole = std::move(in_whole)](TensorInfo info) {
    info.name.insert(0, prefix);
    return in_whole(info);
  };
}

}  // namespace loadstone::engine
