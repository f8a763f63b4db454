#include "schemes/weight_cut.h"

#include <algorithm>

#include "core/messages.h"
#include "loadstone/text.h"
#include "schemes/block_scales.h"

namespace loadstone::schemes {

WeightCut::WeightCut(const StepPtr& weight, const Scaling& layout, std::size_t axis,
                     const engine::Portion& portion)
    : weight_(weight),
      whole_(layout),
      axis_(axis),
      portion_(portion),
      layout_(layout),
      parts_(ScaledWeight::of(weight)->parts()) {
  layout_.shape[axis] = 0;
  for (const auto& [start, end] : portion) layout_.shape[axis] += end - start;
  for (const PartRole role : {PartRole::InputFactors, PartRole::InputDivisors}) {
    const StepPtr factors = ScaledWeight::of(weight)->part(role);
    if (!factors || axis + 1 != layout.shape.size()) continue;
    if (factors->shape() != Shape{layout.shape.back()})
      ScaledWeight::of(weight)->refuse_part("input factors", *factors);
    cut(role, {0});
  }
  for (std::size_t i = 0; i < parts_.steps.size(); ++i) {
    if (parts_.roles[i] != PartRole::GlobalScale && parts_.roles[i] != PartRole::Activations)
      continue;
    StepPtr& part = parts_.steps[i];
    if (!is_per_matrix(part->shape(), layout.shape)) {
      fail(ErrorCode::Unsupported,
           "it is {}, and it is not clear how to cut its further scales {}; dequantize it first",
           to_string(layout.shape), to_string(part->shape()));
    }
    if (element_count(part->shape()) != 1 && axis + 2 < layout.shape.size())
      part = portion_of(part, {axis});
  }
}

StepPtr WeightCut::portion_of(const StepPtr& stored, StoredAxis along) const {
  engine::Portion own = portion_;
  for (auto& [start, end] : own) {  // A last element that is not full counts too.
    start = start * along.elements / along.values;
    end = (end * along.elements + along.values - 1) / along.values;
  }
  return portion_step(stored, along.axis, own);
}

void WeightCut::cut(PartRole role, StoredAxis along) {
  for (std::size_t i = 0; i < parts_.steps.size(); ++i) {
    if (parts_.roles[i] == role) parts_.steps[i] = portion_of(parts_.steps[i], along);
  }
}

void WeightCut::cut_blocks(PartRole role, std::size_t axis) {
  if (!has_one_scale(whole_, axis_)) return cut(role, {axis, 1, whole_.block[axis_]});
  layout_.block[axis_] = std::max<std::int64_t>(layout_.shape[axis_], 1);
}

void WeightCut::replace(PartRole role, const StepPtr& step) {
  for (std::size_t i = 0; i < parts_.steps.size(); ++i) {
    if (parts_.roles[i] == role) parts_.steps[i] = step;
  }
}

void WeightCut::remove(PartRole role) {
  replace(role, nullptr);
  std::erase(parts_.steps, nullptr);
  std::erase(parts_.roles, role);
}

StepPtr WeightCut::with_codes(const StepPtr& codes) && {
  if (portion_ == engine::Portion{{0, whole_.shape[axis_]}}) return weight_;
  parts_.declarations = nullptr;
  parts_.layout = std::move(layout_);
  return std::make_shared<ScaledWeight>(codes, std::move(parts_));
}

StepPtr WeightCut::with_codes(StoredAxis along) && {
  const StepPtr codes = portion_of(weight_, along);
  return std::move(*this).with_codes(codes);
}

}  // namespace loadstone::schemes
