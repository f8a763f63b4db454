#include "schemes/matching.h"

#include <algorithm>
#include <array>

#include "core/messages.h"
#include "formats/components.h"
#include "schemes/comfy.h"
#include "schemes/scaled_weight.h"

namespace loadstone::schemes {
namespace {

/// A weight and its parts, as indices into the catalog.
struct Match {
  const Scheme* scheme;
  std::size_t weight;
  std::vector<std::pair<PartRole, std::size_t>> parts{};
  std::vector<std::string> absent{};  ///< The parts that only another shard has.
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

/// `find` gives the index of a name, if there is such a tensor. `is_elsewhere` tells whether
/// another shard has it, and `is_declared` whether the weight's model declares a scheme.
template <class Find, class IsElsewhere, class IsDeclared>
std::optional<Match> match_weight(const TensorInfo& weight, std::size_t index, Find find,
                                  IsElsewhere is_elsewhere, IsDeclared is_declared) {
  std::string name;
  for (const Scheme& scheme : all_schemes()) {
    for (const Naming& naming : scheme.namings) {
      if (!weight.name.ends_with(naming.weight) || !naming.holds_codes(dtype_info(weight.dtype))) {
        continue;
      }
      Match match{&scheme, index};
      const auto look_for = [&](const Naming::Suffix& suffix) {
        name.assign(weight.name, 0, weight.name.size() - naming.weight.size()) += suffix.text;
        if (const auto part = find(name)) {
          match.parts.emplace_back(suffix.role, *part);
        } else if (suffix.role != PartRole::Activations && is_elsewhere(name)) {
          match.absent.push_back(name);
        }
      };
      std::ranges::for_each(naming.telltales, look_for);
      if (match.parts.empty() && match.absent.empty()) continue;
      if (naming.needs_declaration && !is_declared(scheme)) continue;
      std::ranges::for_each(naming.others, look_for);
      return match;
    }
  }
  return std::nullopt;
}

/// Whether the weight is to become a `ScaledWeight` with these parts.
bool needs_step(const Catalog& catalog, const Match& match) {
  if (match.scheme->decode == nullptr || !match.absent.empty()) return false;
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

/// A component's weights are described by the component's own config, under the names that they
/// have there.
class DeclarationsByModel {
 public:
  explicit DeclarationsByModel(const Catalog& catalog) : catalog_(catalog) {}

  const std::shared_ptr<Declarations>& of(const std::string& name) {
    const std::optional<std::size_t> owner = owner_of(name);
    std::shared_ptr<Declarations>& found = by_owner_[owner];
    if (!found) {
      found = std::make_shared<Declarations>(owner ? catalog_.origin().of_component(*owner)
                                                   : catalog_.shared_origin());
    }
    return found;
  }

  std::string own_name(const std::string& name) const {
    const std::optional<std::size_t> owner = owner_of(name);
    return owner ? name.substr(components()[*owner].prefix().size()) : name;
  }

 private:
  const std::vector<formats::Component>& components() const {
    return catalog_.origin().description.components;
  }
  std::optional<std::size_t> owner_of(const std::string& name) const {
    return formats::component_of(components(), name);
  }

  const Catalog& catalog_;
  std::map<std::optional<std::size_t>, std::shared_ptr<Declarations>> by_owner_;
};

/// Whether a stored tensor that matches no naming may hold a weight's codes all the same.
bool may_hold_codes(const TensorInfo& info) {
  if (info.shape.size() < 2 || !info.quantization.empty() || !info.location) return false;
  const DTypeInfo& type = dtype_info(info.dtype);
  return is_narrow(type) && (!is_integer(type) || type.block_bytes <= 4);
}

/// Marks all such tensors in a model that declares a method which no scheme has.
Checkpoint with_unknown_scheme_marked(const Checkpoint& checkpoint) {
  const Catalog& catalog = Catalog::of(checkpoint);
  DeclarationsByModel models(catalog);
  std::optional<engine::Entries> entries;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    const TensorInfo& info = catalog.info(i);
    if (!may_hold_codes(info) || !models.of(info.name)->declares(kUnknownScheme)) continue;
    if (!entries) entries = catalog.entries();
    entries->infos[i].quantization = kUnknownScheme;
  }
  return entries ? catalog.view(std::move(*entries)) : checkpoint;
}

}  // namespace

std::set<std::string> mark_weights_of_shard(std::span<TensorInfo> tensors,
                                            const std::vector<std::string>& names_in_whole_set) {
  std::set<std::string> absent;
  if (names_in_whole_set.empty()) return absent;
  std::map<std::string_view, std::size_t> indices;
  for (std::size_t i = 0; i < tensors.size(); ++i) indices.emplace(tensors[i].name, i);
  const std::set<std::string_view> all(names_in_whole_set.begin(), names_in_whole_set.end());
  const auto find = [&](std::string_view name) {
    const auto found = indices.find(name);
    return found == indices.end() ? std::nullopt : std::optional(found->second);
  };
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const std::optional<Match> match = match_weight(
        tensors[i], i, find, [&](std::string_view name) { return all.contains(name); },
        [](const Scheme& /*scheme*/) { return false; });
    if (!match) continue;
    tensors[i].quantization = match->scheme->name;
    for (const auto& [role, index] : match->parts)
      tensors[index].quantization = match->scheme->name;
    absent.insert(match->absent.begin(), match->absent.end());
  }
  return absent;
}

Checkpoint with_schemes_matched(const Checkpoint& checkpoint) {
  if (std::ranges::none_of(checkpoint.infos(), is_telltale)) return checkpoint;
  const Catalog& catalog = Catalog::of(checkpoint);
  const std::set<std::string>& elsewhere = catalog.origin().description.parts_elsewhere;
  std::optional<engine::Entries> entries;
  std::map<std::vector<StepPtr>, StepPtr> tied;  // Tied weights with tied parts stay one step.
  DeclarationsByModel models(catalog);
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    const std::string& name = catalog.info(i).name;
    // A weight that has its step keeps its scheme, even if its config was left behind since.
    const ScaledWeight* known = ScaledWeight::of(catalog.step(i));
    const std::optional<Match> match = match_weight(
        catalog.info(i), i, [&](std::string_view part) { return catalog.find(part); },
        [&](const std::string& part) { return elsewhere.contains(part); },
        [&](const Scheme& scheme) {
          return known != nullptr ? &known->scheme() == &scheme
                                  : models.of(name)->declares(scheme.name);
        });
    if (!match) continue;
    if (!entries) entries = catalog.entries();
    entries->infos[i].quantization = match->scheme->name;
    for (const auto& [role, index] : match->parts) {
      entries->infos[index].quantization = match->scheme->name;
    }
    if (!needs_step(catalog, *match)) continue;
    const std::shared_ptr<Declarations>& model = models.of(name);
    ScaledWeight::Parts parts{
        .scheme = match->scheme, .name = models.own_name(name), .declarations = model};
    for (const auto& [role, index] : match->parts) {
      parts.add(role, catalog.step(index));
      if (role == PartRole::Descriptor)
        model->add_descriptor(catalog.info(index).name, catalog.step(index));
    }
    std::vector<StepPtr> key = parts.steps;
    key.push_back(catalog.step(i));
    StepPtr& step = tied[key];
    if (!step) step = std::make_shared<ScaledWeight>(catalog.step(i), std::move(parts));
    entries->steps[i] = step;
  }
  return entries ? catalog.view(std::move(*entries)) : checkpoint;
}

Checkpoint with_schemes_recognized(const Checkpoint& opened) {
  return with_true_shapes_noted(with_unknown_scheme_marked(with_schemes_matched(opened)));
}

StepPtr weight_of_parts(const std::string& name, const StepPtr& codes, const Scaling& layout,
                        const std::map<std::string, StepPtr>& parts) {
  std::optional<ScaledWeight::Parts> best;
  for (const Scheme& scheme : all_schemes()) {
    if (std::ranges::count(scheme.modes, layout.mode) == 0) continue;
    for (const Naming& naming : scheme.namings) {
      ScaledWeight::Parts found{.scheme = &scheme, .name = name, .layout = layout};
      found.add(PartRole::Scales, parts.at(layout.scales));
      if (!layout.biases.empty()) found.add(PartRole::Biases, parts.at(layout.biases));
      const std::string stem =
          name.ends_with(naming.weight) ? name.substr(0, name.size() - naming.weight.size()) : "";
      for (const auto* suffixes : {&naming.telltales, &naming.others}) {
        for (const auto& [suffix, role] : *suffixes) {
          const std::string part = stem + std::string(suffix);
          if (std::ranges::count(layout.others, part) != 0) found.add(role, parts.at(part));
        }
      }
      if (!best || found.steps.size() > best->steps.size()) best = std::move(found);
    }
  }
  if (!best) {
    fail(ErrorCode::Unsupported, "a matrix has the unknown scaling {}", in_quotes(layout.mode));
  }
  if (best->steps.size() != parts.size()) {
    fail(ErrorCode::Unsupported, "a matrix in {} has parts whose names do not say what they are",
         in_quotes(layout.mode));
  }
  return std::make_shared<ScaledWeight>(codes, std::move(*best));
}

}  // namespace loadstone::schemes
