#include "ops/diff/sums.h"

#include <string>

namespace loadstone::ops {

void DiffSums::add(models::RoleAndLayer place, const Comparison& found) {
  by_role_and_layer_[{place.role, place.layer}].add({1, found.norms});
  if (found.norms.of_difference > 0) changed_.add({1, found.norms});
}

void DiffSums::finish(const models::Roles& roles, DiffResult& result) const {
  const auto published = [](const models::Role& role, int layer, const Sum& sum) {
    return DiffSum{role.layer_list,   layer, role.name, sum.tensors, sum.norms.relative_error(),
                   sum.norms.cosine()};
  };
  Sum total;
  std::map<std::uint32_t, Sum> by_role;
  std::map<std::pair<std::uint32_t, int>, Sum> by_layer;  // A list goes by its first role.
  std::uint32_t list = 0;
  for (const auto& [place, sum] : by_role_and_layer_) {
    const auto [role, layer] = place;
    total.add(sum);
    by_role[role].add(sum);
    if (layer < 0) continue;
    if (roles.all[role].layer_list != roles.all[list].layer_list) list = role;
    by_layer[{list, layer}].add(sum);
    result.layer_roles.push_back(published(roles.all[role], layer, sum));
  }
  result.total = published({}, -1, total);
  result.changed = published({}, -1, changed_);
  for (const auto& [role, sum] : by_role)
    result.roles.push_back(published(roles.all[role], -1, sum));
  for (const auto& [place, sum] : by_layer)
    result.layers.push_back(published({roles.all[place.first].layer_list}, place.second, sum));
}

}  // namespace loadstone::ops
