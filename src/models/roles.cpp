#include "models/roles.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <numeric>
#include <utility>

#include "loadstone/display.h"
#include "models/guesses.h"
#include "schemes/scheme.h"

namespace loadstone::models {
namespace {

// A collection of tensors that is no model could otherwise have a role or a layer for each. Roles
// within layers and outside them are counted apart, so that neither crowds out the other.
constexpr std::size_t kMostGuessedRoles = 500;
constexpr int kMostLayersInList = 4096;

struct NameAroundLayer {
  std::string layer_list{};
  int layer = -1;
  std::string rest{};
};

/// The layer is the first number between dots.
NameAroundLayer split_at_layer(std::string_view name) {
  NameAroundLayer split;
  for (std::size_t begin = 0; begin <= name.size();) {
    const std::string_view part = name.substr(begin, name.find('.', begin) - begin);
    const bool is_number =
        !part.empty() && std::ranges::all_of(part, [](char c) { return c >= '0' && c <= '9'; });
    int number = kMostLayersInList;
    if (is_number) std::from_chars(part.data(), part.data() + part.size(), number);
    if (split.layer < 0 && number < kMostLayersInList) {
      split = {split.rest.empty() ? "layers" : std::move(split.rest), number};
    } else {
      split.rest.append(split.rest.empty() ? "" : ".").append(is_number ? "*" : part);
    }
    begin += part.size() + 1;
  }
  return split;
}

std::string_view first_module(std::string_view name) { return name.substr(0, name.find('.')); }

/// It goes by the Hub's name, so that both conventions of a model have the same components.
std::string component_of_row(const TensorRow& row) {
  if (row.kind == WeightClass::Norm) return "norms";
  if (row.is_per_expert()) return "experts";
  if (!row.is_per_layer()) return std::string(row.role);
  return std::string(first_module(row.hub.substr(row.hub.find('}') + 2)));
}

std::string guess_component(const NameAroundLayer& name, std::span<const std::string> subfolders) {
  const std::string& start = name.layer < 0 ? name.rest : name.layer_list;
  const auto subfolder =
      std::find_if(subfolders.rbegin(), subfolders.rend(),
                   [&](const auto& each) { return (start + '.').starts_with(each + '.'); });
  if (subfolder != subfolders.rend()) return *subfolder;
  if (name.layer < 0) return name.rest;
  return name.layer_list + ".*." + std::string(first_module(name.rest));
}

/// Gathers the roles in the order in which tensors have them.
class RoleFinder {
 public:
  explicit RoleFinder(const Model& model)
      : model_(model), subfolders_(model.checkpoint().components()) {}

  RoleAndLayer place_of(const TensorInfo& info) {
    const std::string name = without_trainer_wrappers(schemes::decoded_name(info));
    NameAroundLayer split = split_at_layer(name);
    const std::optional<Slot> slot = model_.slot_of(name);
    if (slot) {
      split.rest = slot->row->role;
    } else if (split.rest.ends_with(".weight") || split.rest.ends_with(".bias")) {
      split.rest.resize(schemes::module_of(split.rest).size());
    } else if (split.rest.empty()) {
      split.rest = "*";
    }
    if (!slot && !indices_.contains(key_of(split))) {
      std::size_t& guessed = split.layer < 0 ? guessed_outside_layers_ : guessed_in_layers_;
      if (++guessed > kMostGuessedRoles) split = {.rest = "other"};
    }

    const auto [entry, is_new] = indices_.try_emplace(key_of(split), found_.size());
    if (is_new) {
      const std::string component = slot ? component_of_row(*slot->row)
                                    : model_.family() != nullptr && guess_traits(name).is_tower
                                        ? "tower"
                                        : guess_component(split, subfolders_);
      const std::ptrdiff_t row = slot ? slot->row - model_.family()->tensors.data() : PTRDIFF_MAX;
      found_.push_back({{split.layer_list, split.rest, component}, row});
    }
    return {static_cast<std::uint32_t>(entry->second), split.layer};
  }

  /// Puts the roles in their order, and makes `places` follow.
  std::vector<Role> sorted(std::vector<RoleAndLayer>& places) && {
    std::vector<std::uint32_t> order(found_.size());
    std::iota(order.begin(), order.end(), 0U);
    std::ranges::sort(order, [&](std::uint32_t left, std::uint32_t right) {
      const auto& [a, row_of_a] = found_[left];
      const auto& [b, row_of_b] = found_[right];
      if (a.layer_list != b.layer_list)
        return detail::is_naturally_before(a.layer_list, b.layer_list);
      return row_of_a != row_of_b ? row_of_a < row_of_b
                                  : detail::is_naturally_before(a.name, b.name);
    });
    std::vector<Role> roles;
    std::vector<std::uint32_t> new_index(order.size());
    for (const std::uint32_t old : order) {
      new_index[old] = static_cast<std::uint32_t>(roles.size());
      roles.push_back(std::move(found_[old].first));
    }
    for (RoleAndLayer& place : places) place.role = new_index[place.role];
    return roles;
  }

 private:
  using Key = std::pair<std::string, std::string>;

  static Key key_of(const NameAroundLayer& name) { return {name.layer_list, name.rest}; }

  const Model& model_;
  std::vector<std::string> subfolders_;
  std::map<Key, std::size_t> indices_;
  std::size_t guessed_in_layers_ = 0;
  std::size_t guessed_outside_layers_ = 0;
  std::vector<std::pair<Role, std::ptrdiff_t>> found_;  // With each, its row in the family's table.
};

}  // namespace

Roles::Roles(const Model& model) : places(model.catalog().size()) {
  const engine::Catalog& catalog = model.catalog();
  RoleFinder finder(model);
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    if (catalog.is_part(i)) continue;
    places[i] = finder.place_of(catalog.info(i));
    for (const engine::StepPtr& part : catalog.step(i)->companions()) {
      if (const auto index = catalog.find_part(i, *part)) places[*index] = places[i];
    }
  }
  all = std::move(finder).sorted(places);
}

}  // namespace loadstone::models
