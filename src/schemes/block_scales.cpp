#include "schemes/block_scales.h"

#include <algorithm>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "kernels/scaled/scaled.h"
#include "loadstone/text.h"

namespace loadstone::schemes {
namespace {

using namespace engine;

/// The same bytes under another dtype of the same size.
class Relabeled final : public DerivedStep {
 public:
  Relabeled(const StepPtr& input, DType dtype) : DerivedStep(dtype, input->shape(), input) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    input().produce(box, out, worker);
  }
};

Shape block_counts(Shape shape, const Shape& block) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = std::max<std::int64_t>((shape[axis] + block[axis] - 1) / block[axis], 1);
  }
  return shape;
}

/// F32 values, each times the scale of its block, which counts in `unit`.
class Multiplied final : public DerivedStep {
 public:
  Multiplied(const StepPtr& values, const StepPtr& scales, Shape block, float unit = 1)
      : DerivedStep(
            DType::F32, values->shape(),
            {values, reshape_step(scales_in_f32(scales), block_counts(values->shape(), block))}),
        block_(std::move(block)),
        unit_(unit) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    in_pieces(*this, box, out, kCacheTileFloats, 1, [&](const Box& piece, std::byte* to) {
      input().produce(piece, to, worker);
      for_each_row(piece, worker, [&](std::int64_t row, const float* scales) {
        multiply_row(piece.back(), scales, to + bytes_of(type(), row * piece.back().count));
      });
    });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(box));
  }

 private:
  /// Calls `work(row, scales)` for each row of the box, with the scales of the row's blocks.
  template <class Work>
  void for_each_row(const Box& box, Worker& worker, Work work) const {
    Scratch scratch(worker);
    const Box cover = scales_for(box);
    float* scales = produce_floats(input(1), cover, worker, scratch);
    if (unit_ != 1) std::for_each_n(scales, volume(cover), [&](float& each) { each /= unit_; });
    const Strides strides = row_major_strides(shape_of(cover));
    for (std::int64_t row = 0, rows = volume(box) / box.back().count; row < rows; ++row) {
      std::int64_t first = 0;
      std::int64_t rest = row;
      for (std::size_t axis = box.size() - 1; axis-- > 0; rest /= box[axis].count) {
        first += scale_index(box[axis], block_[axis], rest % box[axis].count) * strides[axis];
      }
      work(row, scales + first);
    }
  }

  Box scales_for(Box box) const {
    for (std::size_t axis = 0; axis < box.size(); ++axis) {
      const std::int64_t first = box[axis].start / block_[axis];
      if (block_[axis] > 1) box[axis] = {first, box[axis].last() / block_[axis] - first + 1};
    }
    return box;
  }

  /// Within `scales_for`, of the range's `i`th value.
  static std::int64_t scale_index(const Range& range, std::int64_t block, std::int64_t i) {
    return block == 1 ? i : (range.start + i * range.step) / block - range.start / block;
  }

  void multiply_row(const Range& range, const float* scales, std::byte* values) const {
    const auto multiply = kernels::scaled::kernels().multiply;
    const std::int64_t block = block_.back();
    if (block == 1 || (range.step == 1 && range.start % block == 0)) {
      return multiply(block, scales, values, range.count);
    }
    for (std::int64_t i = 0; i < range.count;) {
      const std::int64_t left_in_block = block - (range.start + i * range.step) % block;
      const std::int64_t run = std::min((left_in_block - 1) / range.step + 1, range.count - i);
      multiply(run, scales + scale_index(range, block, i), values + bytes_of(type(), i), run);
      i += run;
    }
  }

  Shape block_;
  float unit_;
};

/// Cuts a part that has one value, or one for each matrix of a stack, as a global scale has.
StepPtr per_matrix_portion(const StepPtr& part, const Shape& values, std::size_t axis,
                           const Portion& portion) {
  const Shape& shape = part->shape();
  if (element_count(shape) == 1) return part;
  const Shape stack(values.begin(), values.end() - std::min<std::ptrdiff_t>(std::ssize(values), 2));
  if (element_count(shape) != element_count(stack) || shape.size() < stack.size() ||
      !std::equal(stack.begin(), stack.end(), shape.begin())) {
    fail(ErrorCode::Unsupported,
         "it is {}, and it is not clear how to cut its further scales {}; dequantize it first",
         to_string(values), to_string(shape));
  }
  return axis < stack.size() ? portion_step(part, axis, portion) : part;
}

}  // namespace

StepPtr scales_in_f32(const StepPtr& scales, DType byte_dtype) {
  const bool is_bytes = scales->dtype() == DType::U8;
  return cast_step(is_bytes ? std::make_shared<Relabeled>(scales, byte_dtype) : scales, DType::F32);
}

StepPtr multiplied_step(const StepPtr& values, const StepPtr& scales, Shape block, float unit) {
  return std::make_shared<Multiplied>(values, scales, std::move(block), unit);
}

Portion in_units(Portion portion, std::int64_t times, std::int64_t per) {
  for (auto& [start, end] : portion) {
    start = start * times / per;
    end = (end * times + per - 1) / per;
  }
  return portion;
}

StepPtr cut_with_scales(const StepPtr& weight, const Scaling& layout, std::size_t axis,
                        const Portion& values, const Portion& codes, bool scales_are_shared) {
  ScaledWeight::Parts parts = ScaledWeight::of(weight)->parts();
  for (std::size_t i = 0; i < parts.steps.size(); ++i) {
    StepPtr& part = parts.steps[i];
    if (parts.roles[i] != PartRole::Scales && parts.roles[i] != PartRole::Biases) {
      part = per_matrix_portion(part, layout.shape, axis, values);
    } else if (!scales_are_shared) {
      part = portion_step(part, axis, in_units(values, 1, layout.block[axis]));
    }
  }
  const StepPtr stored = portion_step(weight, axis, codes);
  if (stored == weight) return weight;
  std::int64_t length = 0;
  for (const auto& [start, end] : values) length += end - start;
  parts.origin = nullptr;
  parts.layout = layout;
  parts.layout->shape[axis] = length;
  if (scales_are_shared) parts.layout->block[axis] = std::max<std::int64_t>(length, 1);
  return std::make_shared<ScaledWeight>(stored, std::move(parts));
}

}  // namespace loadstone::schemes
