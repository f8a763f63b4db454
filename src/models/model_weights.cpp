#include "loadstone/model_weights.h"

#include <algorithm>
#include <set>

#include "core/messages.h"
#include "models/blocks/decoder.h"

namespace loadstone::models {

const Module* ModelWeights::find(std::string_view role, int layer, int expert) const {
  const auto found = index_.find({layer, expert, std::string(role)});
  return found == index_.end() ? nullptr : &modules_[found->second];
}

const Module& ModelWeights::at(std::string_view role, int layer, int expert) const {
  if (const Module* module = find(role, layer, expert)) return *module;
  const auto place_of = [](int in_layer, int of_expert) {
    return (in_layer == kNoIndex ? " outside the layers" : fmt::format(" in layer {}", in_layer)) +
           (of_expert == kNoIndex ? "" : fmt::format(" for expert {}", of_expert));
  };
  const auto same_role = std::ranges::find(modules_, role, &Module::role);
  std::set<std::string> roles;
  for (const Module& module : modules_) roles.insert(module.role);
  fail(ErrorCode::TensorNotFound, "the {} model has no {}{}; {}", architecture_, in_quotes(role),
       place_of(layer, expert),
       same_role != modules_.end()
           ? "the first is" + place_of(same_role->layer, same_role->expert)
           : "its roles are " + listed(std::vector(roles.begin(), roles.end()), roles.size()));
}

TensorMap ModelWeights::tensors() const {
  TensorMap all;
  for (Module module : modules_) {  // NOLINT(performance-for-range-copy): `visit` may write.
    if (is_head_tied_ && module.role == kHeadRole) continue;
    if (find_family(architecture_)->tensor(module.role)->is_conv1d &&
        module.weight.data() != nullptr && dtype_info(module.weight.dtype()).block_elements == 1) {
      module.weight = module.weight.transpose();
    }
    module.visit(module.name,
                 [&](const std::string& name, Tensor& tensor) { all.emplace(name, tensor); });
  }
  return all;
}

std::uint64_t ModelWeights::bytes() const {
  std::uint64_t total = 0;
  for (const auto& [name, tensor] : tensors()) total += tensor.bytes();
  return total;
}

void ModelWeights::close() {
  for (Module& module : modules_) {
    module.visit(module.name,
                 [](const std::string& /*name*/, Tensor& tensor) { tensor = Tensor(); });
  }
}

}  // namespace loadstone::models
