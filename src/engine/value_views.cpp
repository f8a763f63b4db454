// Views that rearrange each chosen tensor: slice, transpose and byteswap.

#include <algorithm>

#include "engine/replace_each.h"
#include "engine/steps/steps.h"

namespace loadstone {
namespace {

using engine::NewTensor;
using engine::StepPtr;

NewTensor sliced(const TensorInfo& info, const StepPtr& step, const Slices& slices) {
  const Box box = resolve_slices(slices, info.shape);
  Shape shape = sliced_shape(box, slices);
  if (shape == info.shape) return {step, shape};
  const std::int64_t block = step->type().block_elements;
  if (block > 1 && (step->shape() != info.shape || box.back().start % block != 0 ||
                    box.back().count % block != 0 || box.back().step != 1)) {
    fail_splits_blocks(info.dtype);
  }
  return {engine::reshape_step(engine::slice_step(step, box), shape), shape};
}

NewTensor transposed(const TensorInfo& info, const StepPtr& step, int axis_a, int axis_b) {
  const std::size_t rank = info.shape.size();
  const std::size_t a = resolve_axis(axis_a, rank);
  const std::size_t b = resolve_axis(axis_b, rank);
  if (a == b) return {step, info.shape};
  if (step->type().block_elements > 1 &&
      (step->shape() != info.shape || std::max(a, b) + 1 == rank)) {
    fail_splits_blocks(info.dtype);
  }
  const StepPtr result = engine::transpose_step(step, a, b);
  return {result, result->shape()};
}

}  // namespace

Checkpoint Checkpoint::slice(const Selector& which, const Slices& slices) const {
  require_match(*catalog_, which);
  return catalog_->view(replace_each(*catalog_, which, [&](const auto& info, const auto& step) {
    return sliced(info, step, slices);
  }));
}

Checkpoint Checkpoint::transpose(const Selector& which, int axis_a, int axis_b) const {
  require_match(*catalog_, which);
  return catalog_->view(replace_each(*catalog_, which, [&](const auto& info, const auto& step) {
    return transposed(info, step, axis_a, axis_b);
  }));
}

Checkpoint Checkpoint::byteswap(const Selector& which) const {
  require_match(*catalog_, which);
  return catalog_->view(replace_each(*catalog_, which, [](const auto& info, const auto& step) {
    return NewTensor{engine::byteswap_step(step), info.shape};
  }));
}

}  // namespace loadstone
