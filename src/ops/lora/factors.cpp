#include "ops/lora/factors.h"

#include <algorithm>

#include "engine/steps/steps.h"
#include "models/pieces.h"

namespace loadstone::lora {
namespace {

/// The factor with zeros before and after it along the axis, to `length` in all.
StepPtr padded_factor(const StepPtr& factor, std::size_t axis, std::int64_t before,
                      std::int64_t length) {
  std::vector<StepPtr> pieces{factor};
  Shape shape = factor->shape();
  shape[axis] = length - before - shape[axis];
  if (shape[axis] > 0) pieces.push_back(engine::zeros_step(factor->dtype(), shape));
  shape[axis] = before;
  if (before > 0) pieces.insert(pieces.begin(), engine::zeros_step(factor->dtype(), shape));
  return models::joined(std::move(pieces), axis);
}

/// Gives each update that has no factors a product of zeros. Returns the first that had them.
Update fill_unchanged(std::vector<Update>& updates) {
  Update first = *std::ranges::find_if(updates, [](const Update& each) { return !!each.a; });
  for (Update& each : updates) {
    if (each.a) continue;
    each = first;
    each.b = engine::zeros_step(first.b->dtype(), first.b->shape());
  }
  return first;
}

double usable_scale(const Update& update) { return update.scale == 0 ? 1 : update.scale; }

}  // namespace

Update expert_of(const Update& stack, std::int64_t expert) {
  return {models::unstacked(stack.a, expert), models::unstacked(stack.b, expert), stack.scale};
}

Update stack_of_experts(std::vector<Update> experts) {
  const double scale = usable_scale(fill_unchanged(experts));
  const std::int64_t rank = std::ranges::max(experts, {}, &Update::rank).rank();
  std::vector<StepPtr> a;
  std::vector<StepPtr> b;
  for (const Update& expert : experts) {
    const Update even = with_rank_and_scale(expert, rank, scale);
    a.push_back(even.a);
    b.push_back(even.b);
  }
  return {models::stacked(std::move(a)), models::stacked(std::move(b)), scale};
}

Update transposed_update(Update update) {
  update.a = models::transposed(std::exchange(update.b, models::transposed(update.a)));
  return update;
}

Update part_of_outputs(Update update, std::int64_t part, std::int64_t parts, bool alternate) {
  const std::int64_t rows = update.b->shape().front() / parts;
  update.b = models::piece_of(update.b, 0,
                              alternate ? Range{part, rows, parts} : Range{part * rows, rows});
  return update;
}

Update fused_outputs(std::vector<Update> parts, bool alternate) {
  Update fused = fill_unchanged(parts);
  if (parts.size() == 1) return fused;
  fused.scale = usable_scale(fused);
  // Parts that share their `a` share its rows in the result.
  std::vector<StepPtr> distinct;
  std::map<StepPtr, std::int64_t> first_rows;
  std::int64_t rank = 0;
  for (const Update& part : parts) {
    if (!first_rows.emplace(part.a, rank).second) continue;
    distinct.push_back(part.a);
    rank += part.rank();
  }
  std::vector<StepPtr> rows;
  for (const Update& part : parts) {
    const StepPtr b = with_rank_and_scale(part, part.rank(), fused.scale).b;
    rows.push_back(padded_factor(b, 1, first_rows.at(part.a), rank));
  }
  fused.a = models::joined(std::move(distinct), 0);
  fused.b = alternate ? models::with_rows_alternating(rows[0], rows[1]) : models::joined(rows, 0);
  return fused;
}

Update with_rank_and_scale(Update update, std::int64_t rank, double scale) {
  if (const auto ratio = static_cast<float>(update.scale / scale); ratio != 1) {
    update.b = engine::weighted_sum_step({update.b}, {ratio});
  }
  update.scale = scale;
  update.a = padded_factor(update.a, 0, 0, rank);
  update.b = padded_factor(update.b, 1, 0, rank);
  return update;
}

}  // namespace loadstone::lora
