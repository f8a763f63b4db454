#include <algorithm>

#include "models/family.h"

namespace loadstone::models {

std::span<const Family> families() {
  static const std::vector<Family> table = [] {
    std::vector<Family> all;
#define LOADSTONE_LIST_FAMILY(name) all.push_back(name##_family());
    LOADSTONE_FAMILIES(LOADSTONE_LIST_FAMILY)
    return all;
  }();
  return table;
}

const Family* find_family(std::string_view name) {
  const std::span<const Family> all = families();
  auto found = std::ranges::find(all, name, &Family::name);
  if (found != all.end()) return &*found;
  found = std::ranges::find_if(all, [&](const Family& each) {
    return std::ranges::count(each.model_types, name) != 0 || each.llama_cpp.name == name;
  });
  return found == all.end() ? nullptr : &*found;
}

std::string family_names() {
  std::string names;
  for (const Family& each : families()) names.append(names.empty() ? "" : ", ").append(each.name);
  return names;
}

const TensorRow* find_role(std::span<const TensorRow> rows, std::string_view role) {
  const auto found = std::ranges::find(rows, role, &TensorRow::role);
  return found == rows.end() ? nullptr : &*found;
}

const KeyRow* Family::key(std::string_view wanted) const {
  const auto found = std::ranges::find(keys, wanted, &KeyRow::key);
  return found == keys.end() || wanted.empty() ? nullptr : &*found;
}

const TensorRow* Family::tensor(std::string_view role) const { return find_role(tensors, role); }

bool Family::has_experts() const { return std::ranges::any_of(tensors, &TensorRow::is_per_expert); }

std::string_view Family::class_stem() const {
  return usual_class.substr(0, std::min({usual_class.find("For"), usual_class.find("LMHead"),
                                         usual_class.rfind("Model")}));
}

}  // namespace loadstone::models
