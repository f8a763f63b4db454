#include "engine/quantization/scaled_weight.h"

#include <algorithm>
#include <map>

namespace loadstone::engine {
namespace {

using formats::ScaledGroup;

bool is_unmarked(const ScaledGroup::Part& part) { return part.info->quantization.empty(); }

/// A view that slices or reorders a marked tensor takes its location, and its scales no longer fit.
bool is_untouched(const TensorInfo& info) { return info.quantization.empty() || info.location; }

bool meets_its_scales(const ScaledGroup& group, const StepPtr& step) {
  if (group.scheme != formats::kMlx && group.scheme != formats::kScaledFp8) return false;
  if (ScaledWeight::of(step) != nullptr) return std::ranges::any_of(group.parts, is_unmarked);
  return is_untouched(*group.weight) && std::ranges::all_of(group.parts, [](const auto& part) {
           return is_untouched(*part.info);
         });
}

}  // namespace

StepPtr ScaledWeight::part(formats::Role role) const {
  const auto found = std::ranges::find(recipe_.parts, role, &Part::role);
  return found == recipe_.parts.end() ? nullptr : found->step;
}

void attach_scales(std::span<const ScaledGroup> groups, const std::shared_ptr<const Origin>& origin,
                   Entries& entries) {
  const auto step_of = [&](const TensorInfo* info) -> StepPtr& {
    return entries.steps[info - entries.infos.data()];
  };
  std::map<std::vector<StepPtr>, StepPtr> tied;
  for (const ScaledGroup& group : groups) {
    StepPtr& step = step_of(group.weight);
    if (!meets_its_scales(group, step)) continue;
    ScaledWeight::Recipe recipe{group.scheme, group.weight->name, {}, origin};
    std::vector<StepPtr> inputs{step};
    for (const auto& [role, info] : group.parts) {
      recipe.parts.push_back({role, inputs.emplace_back(step_of(info))});
    }
    step = tied.try_emplace(inputs, std::make_shared<ScaledWeight>(step, std::move(recipe)))
               .first->second;
  }
}

std::string_view module_of(std::string_view name) { return name.substr(0, name.rfind('.')); }

}  // namespace loadstone::engine
