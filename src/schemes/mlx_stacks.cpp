// Moves MLX's weights into stacks and out of them, with their codes and scales unchanged.

#include <algorithm>

#include "core/strings.h"
#include "engine/steps/steps.h"
#include "schemes/mlx.h"
#include "schemes/scaled_weight.h"

namespace loadstone::schemes {
namespace {

StepPtr as_stack_of_one(const StepPtr& step) {
  Shape shape = step->shape();
  shape.insert(shape.begin(), 1);
  return engine::reshape_step(step, shape);
}

StepPtr at_first_index(const StepPtr& stack, std::int64_t index) {
  Box box = whole(stack->shape());
  box.front() = {index, 1};
  return engine::reshape_step(engine::slice_step(stack, box),
                              {stack->shape().begin() + 1, stack->shape().end()});
}

bool are_packed_alike(const ScaledWeight& first, const ScaledWeight& other) {
  return first.layout() == other.layout() && first.parts().roles == other.parts().roles &&
         std::ranges::equal(first.companions(), other.companions(), {}, &engine::Step::dtype,
                            &engine::Step::dtype);
}

}  // namespace

bool is_mlx_type(std::string_view type) {
  return std::ranges::count(find_scheme(kMlx)->types, to_lower(type)) != 0;
}

bool is_mlx_weight(const StepPtr& step) {
  const ScaledWeight* weight = ScaledWeight::of(step);
  return weight != nullptr && weight->scheme().name == kMlx;
}

StepPtr stacked_mlx_weights(const std::vector<StepPtr>& weights) {
  if (weights.empty() || !std::ranges::all_of(weights, is_mlx_weight)) return nullptr;
  const ScaledWeight& first = *ScaledWeight::of(weights.front());
  // A stack's global scale would have another shape than its experts' have together.
  if (first.part(PartRole::GlobalScale)) return nullptr;
  std::vector<StepPtr> codes;
  std::vector<std::vector<StepPtr>> companions(first.companions().size());
  for (const StepPtr& weight : weights) {
    if (!are_packed_alike(first, *ScaledWeight::of(weight))) return nullptr;
    codes.push_back(as_stack_of_one(weight));
    for (std::size_t i = 0; i < companions.size(); ++i)
      companions[i].push_back(as_stack_of_one(weight->companions()[i]));
  }
  Scaling layout = first.layout();
  layout.shape.insert(layout.shape.begin(), std::ssize(weights));
  layout.block.insert(layout.block.begin(), 1);
  ScaledWeight::Parts parts{.scheme = &first.scheme(), .layout = layout};
  for (std::size_t i = 0; i < companions.size(); ++i)
    parts.add(first.parts().roles[i], engine::concat_step(companions[i], 0));
  return std::make_shared<ScaledWeight>(engine::concat_step(codes, 0), std::move(parts));
}

StepPtr unstacked_mlx_weight(const StepPtr& stack, std::int64_t index) {
  const ScaledWeight& weight = *ScaledWeight::of(stack);
  Scaling layout = weight.layout();
  layout.shape.erase(layout.shape.begin());
  layout.block.erase(layout.block.begin());
  ScaledWeight::Parts parts{.scheme = &weight.scheme(), .layout = layout};
  for (std::size_t i = 0; i < weight.companions().size(); ++i) {
    const StepPtr& part = weight.companions()[i];
    const PartRole role = weight.parts().roles[i];
    const bool is_shared = role == PartRole::GlobalScale && element_count(part->shape()) == 1;
    parts.add(role, is_shared ? part : at_first_index(part, index));
  }
  return std::make_shared<ScaledWeight>(at_first_index(stack, index), std::move(parts));
}

void add_mlx_weight(engine::Entries& entries, const std::string& name, const StepPtr& weight) {
  add_with_parts(entries, name, weight, find_scheme(kMlx)->namings.front());
}

}  // namespace loadstone::schemes
