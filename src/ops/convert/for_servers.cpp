#include "ops/convert/for_servers.h"

#include <algorithm>

#include "core/messages.h"
#include "core/strings.h"
#include "models/layouts.h"
#include "models/mlx_lm/layout.h"
#include "ops/convert/quantized_tensors.h"
#include "ops/convert/steps.h"

namespace loadstone::ops {

Checkpoint laid_out_for_servers(const Checkpoint& view, std::string_view type,
                                JobWarnings& warnings) {
  const models::Model stored(view);
  if (stored.family() == nullptr || !stored.config()) return view;
  const models::Family& family = *stored.family();
  const bool stacks_experts = std::ranges::any_of(family.stacks, [](const models::StackRow& row) {
    return row.is_on_hub && !row.is_apart_when_quantized;
  });
  const auto is_scaled_stack = [](const TensorInfo& info) {
    return has_scales(info) && info.shape.size() > 2;
  };
  if (family.has_experts() && stored.hyperparameters().expert_count() > 0) {
    if (stacks_experts) {
      warnings.warn(
          "{}: {} holds its experts in stacks, which compressed-tensors has no layout for, so they "
          "are not quantised{}",
          view.name(), family.title,
          std::ranges::any_of(view.infos(), is_scaled_stack)
              ? ": they are decoded, and the folder grows"
              : "");
    } else if (to_lower(type) == "nvfp4" || to_lower(type) == "fp8-block") {
      warnings.warn(
          "{}: experts in {} are for vLLM and SGLang; transformers 5 fuses experts as it loads "
          "them, and gets their scales right only in fp8 and w4a16",
          view.name(), type);
    }
  }
  if (is_in_mlx_lm_layout(stored)) {
    const Checkpoint decoded = view.dequantize({compute_dtype(view).value_or(DType::F32)});
    const models::Model standard = in_standard_layout(models::Model(decoded));
    return family.has_experts() && !stacks_experts ? standard.checkpoint()
                                                   : in_hub_layout(standard);
  }
  return stacks_experts ? view : with_experts_apart(stored);
}

Checkpoint out_of_servers_layout(const Checkpoint& view) {
  const models::Model model(view);
  const auto is_expert = [&](const TensorInfo& info) {
    const std::optional<models::Slot> slot = model.slot_of(info.name);
    return slot && slot->expert >= 0;
  };
  const bool is_apart =
      std::ranges::any_of(model.family()->stacks, &models::StackRow::is_apart_when_quantized) &&
      std::ranges::any_of(view.infos(), is_expert);
  return is_apart ? in_hub_layout(model) : view;
}

std::string note_for_servers(const Checkpoint& view, bool writes_folder) {
  const models::Model model(view);
  if (!model.config()) return plain_tensors_note("a server", "the source has no config.json");
  if (!writes_folder) return plain_tensors_note("a server", "only a folder gets a config.json");
  if (model.family() != nullptr) return {};
  return "This is no model that `loadstone architectures` lists. If some of its matrices are not "
         "those of linear layers, --keep those.";
}

}  // namespace loadstone::ops
