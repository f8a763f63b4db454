// Finds quantised weights and their parts by name. Nothing else does.

#include <algorithm>
#include <array>
#include <map>

#include "formats/components.h"
#include "schemes/scaled_weight.h"

namespace loadstone::schemes {
namespace {

/// A weight and its parts, as indices into the catalog.
struct Match {
  const Scheme* scheme;
  std::size_t weight;
  std::vector<std::pair<PartRole, std::size_t>> parts{};
};

/// Most checkpoints have no such name, and are done without a lookup for each tensor.
bool is_telltale(const TensorInfo& info) {
  static const auto by_last_letter = [] {
    std::array<std::vector<std::string_view>, 256> suffixes;
    for (const Scheme& scheme : all_schemes()) {
      for (const Naming& naming : scheme.namings) {
        for (const auto& [text, role] : naming.telltales) {
          auto& alike = suffixes[static_cast<unsigned char>(text.back())];
          if (std::ranges::count(alike, text) == 0) alike.push_back(text);
        }
      }
    }
    return suffixes;
  }();
  return !info.name.empty() &&
         std::ranges::any_of(by_last_letter[static_cast<unsigned char>(info.name.back())],
                             [&](std::string_view suffix) { return info.name.ends_with(suffix); });
}

/// `find` gives the index of a name, if there is such a tensor.
template <class Find>
std::optional<Match> match_weight(const TensorInfo& weight, std::size_t index, Find find) {
  std::string name;
  for (const Scheme& scheme : all_schemes()) {
    for (const Naming& naming : scheme.namings) {
      if (!weight.name.ends_with(naming.weight) || !naming.holds_codes(dtype_info(weight.dtype))) {
        continue;
      }
      Match match{&scheme, index};
      const auto look_for = [&](const Naming::Suffix& suffix) {
        name.assign(weight.name, 0, weight.name.size() - naming.weight.size()) += suffix.text;
        if (const auto part = find(name)) match.parts.emplace_back(suffix.role, *part);
      };
      std::ranges::for_each(naming.telltales, look_for);
      if (match.parts.empty()) continue;
      std::ranges::for_each(naming.others, look_for);
      return match;
    }
  }
  return std::nullopt;
}

/// Whether the weight is to become a `ScaledWeight` with these parts.
bool needs_step(const Catalog& catalog, const Match& match) {
  if (match.scheme->decode == nullptr) return false;
  const auto is_unmarked = [&](const auto& part) {
    return catalog.info(part.second).quantization.empty();
  };
  if (ScaledWeight::of(catalog.step(match.weight)) != nullptr) {
    return std::ranges::any_of(match.parts, is_unmarked);
  }
  // A marked tensor with no location has been sliced or reordered, and its scales no longer fit.
  const auto is_untouched = [&](std::size_t index) {
    return catalog.info(index).quantization.empty() || catalog.info(index).location.has_value();
  };
  return is_untouched(match.weight) && std::ranges::all_of(match.parts, [&](const auto& part) {
           return is_untouched(part.second);
         });
}

using OriginsByComponent = std::map<std::size_t, std::shared_ptr<const engine::Origin>>;

/// A component's weight is described by the component's own config, under the name that it has
/// there.
ScaledWeight::Parts parts_to_fill(const Catalog& catalog, const Match& match,
                                  OriginsByComponent& origins) {
  const std::string& name = catalog.info(match.weight).name;
  const auto& components = catalog.origin().description.components;
  const std::optional<std::size_t> owner = formats::component_of(components, name);
  if (!owner) return {.scheme = match.scheme, .name = name, .origin = catalog.shared_origin()};
  std::shared_ptr<const engine::Origin>& origin = origins[*owner];
  if (!origin) origin = catalog.origin().of_component(*owner);
  return {.scheme = match.scheme,
          .name = name.substr(components[*owner].prefix().size()),
          .origin = origin};
}

}  // namespace

void mark_weights_of_shard(std::span<TensorInfo> tensors,
                           const std::vector<std::string>& names_in_whole_set) {
  if (names_in_whole_set.empty()) return;
  const std::size_t elsewhere = tensors.size();
  std::map<std::string_view, std::size_t> indices;
  for (std::size_t i = 0; i < tensors.size(); ++i) indices.emplace(tensors[i].name, i);
  for (const std::string& name : names_in_whole_set) indices.emplace(name, elsewhere);
  const auto find = [&](std::string_view name) {
    const auto found = indices.find(name);
    return found == indices.end() ? std::nullopt : std::optional(found->second);
  };
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const std::optional<Match> match = match_weight(tensors[i], i, find);
    if (!match) continue;
    tensors[i].quantization = match->scheme->name;
    for (const auto& [role, index] : match->parts) {
      if (index != elsewhere) tensors[index].quantization = match->scheme->name;
    }
  }
}

Checkpoint with_schemes_matched(const Checkpoint& checkpoint) {
  if (std::ranges::none_of(checkpoint.infos(), is_telltale)) return checkpoint;
  const Catalog& catalog = Catalog::of(checkpoint);
  std::optional<engine::Entries> entries;
  std::map<std::vector<StepPtr>, StepPtr> tied;  // Tied weights with tied parts stay one step.
  OriginsByComponent origins;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    const std::optional<Match> match =
        match_weight(catalog.info(i), i, [&](std::string_view name) { return catalog.find(name); });
    if (!match) continue;
    if (!entries) entries = catalog.entries();
    entries->infos[i].quantization = match->scheme->name;
    for (const auto& [role, index] : match->parts) {
      entries->infos[index].quantization = match->scheme->name;
    }
    if (!needs_step(catalog, *match)) continue;
    ScaledWeight::Parts parts = parts_to_fill(catalog, *match, origins);
    for (const auto& [role, index] : match->parts) parts.add(role, entries->steps[index]);
    std::vector<StepPtr> key = parts.steps;
    key.push_back(catalog.step(i));
    StepPtr& step = tied[key];
    if (!step) step = std::make_shared<ScaledWeight>(catalog.step(i), std::move(parts));
    entries->steps[i] = step;
  }
  return entries ? catalog.view(std::move(*entries)) : checkpoint;
}

}  // namespace loadstone::schemes
