#include "schemes/block_scales.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "kernels/codes/codes.h"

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

/// Its inputs are the values, the scales, and perhaps the zeros.
class ScaledInBlocks final : public DerivedStep {
 public:
  ScaledInBlocks(const std::vector<StepPtr>& inputs, Shape block, Scale how)
      : DerivedStep(DType::F32, inputs.front()->shape(), inputs),
        block_(std::move(block)),
        how_(how) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    Scratch for_scales(worker);
    Scratch for_zeros(worker);
    in_pieces(*this, box, out, kCacheTileFloats, 1, [&](const Box& piece, std::byte* to) {
      const Box cover = scales_for(piece);
      const float* scales = produce_floats(input(1), cover, worker, for_scales);
      const float* zeros =
          inputs().size() > 2 ? produce_floats(input(2), cover, worker, for_zeros) : nullptr;
      input().produce(piece, to, worker);
      for_each_row(piece, cover, [&](std::int64_t row, std::int64_t first) {
        scale_row(piece.back(), scales + first, zeros != nullptr ? zeros + first : nullptr,
                  to + bytes_of(type(), row * piece.back().count));
      });
    });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(box));
  }

 private:
  /// Calls `work(row, first)` for each row of the box. `first` is its first scale within `cover`.
  template <class Work>
  void for_each_row(const Box& box, const Box& cover, Work work) const {
    const Strides strides = row_major_strides(shape_of(cover));
    for (std::int64_t row = 0, rows = volume(box) / box.back().count; row < rows; ++row) {
      std::int64_t first = 0;
      std::int64_t rest = row;
      for (std::size_t axis = box.size() - 1; axis-- > 0; rest /= box[axis].count) {
        first += scale_index(box[axis], block_[axis], rest % box[axis].count) * strides[axis];
      }
      work(row, first);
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

  void scale_row(const Range& range, const float* scales, const float* zeros,
                 std::byte* values) const {
    const kernels::codes::Kernels& kernels = kernels::codes::kernels();
    const auto scale = [&](std::int64_t group, std::int64_t index, std::int64_t start,
                           std::int64_t count) {
      std::byte* first = values + bytes_of(type(), start);
      if (zeros != nullptr) {
        kernels.shift_and_multiply(group, zeros + index, scales + index, first, count);
      } else if (how_ == Scale::Multiplies) {
        kernels.multiply(group, scales + index, first, count);
      } else {
        kernels.divide(group, scales + index, INFINITY, first, count);
      }
    };
    const std::int64_t block = block_.back();
    if (block == 1 || (range.step == 1 && range.start % block == 0))
      return scale(block, 0, 0, range.count);
    for (std::int64_t i = 0; i < range.count;) {
      const std::int64_t left_in_block = block - (range.start + i * range.step) % block;
      const std::int64_t run = std::min((left_in_block - 1) / range.step + 1, range.count - i);
      scale(run, scale_index(range, block, i), i, run);
      i += run;
    }
  }

  Shape block_;
  Scale how_;
};

/// Its inputs are the values, the scales, the zeros, and the indices as I32.
class ScaledByIndex final : public DerivedStep {
 public:
  explicit ScaledByIndex(const std::vector<StepPtr>& inputs)
      : DerivedStep(DType::F32, inputs.front()->shape(), inputs) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    const kernels::codes::Kernels& kernels = kernels::codes::kernels();
    Scratch for_indices(worker);
    Scratch for_scales(worker);
    Scratch for_zeros(worker);
    in_pieces(*this, box, out, most_values(box), 1, [&](const Box& piece, std::byte* to) {
      const std::span indices = indices_of(piece[1], worker, for_indices);
      const auto [first, last] = std::ranges::minmax(indices);
      require_group(first);
      require_group(last);
      for (std::int32_t& index : indices) index -= first;
      const std::size_t group = regular_group(indices);
      const Box cover{piece[0], {first, last - first + 1}};
      const float* scales = produce_floats(input(1), cover, worker, for_scales);
      const float* zeros = produce_floats(input(2), cover, worker, for_zeros);
      input().produce(piece, to, worker);
      for (std::int64_t row = 0; row < piece[0].count; ++row) {
        const std::int64_t at = row * cover[1].count;
        std::byte* values = to + row * indices.size() * sizeof(float);
        if (group != 0) {
          kernels.shift_and_multiply(group, zeros + at, scales + at, values, indices.size());
        } else {
          kernels.shift_and_multiply_by_index(indices.data(), zeros + at, scales + at, values,
                                              indices.size());
        }
      }
    });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(box));
  }

 private:
  /// A row of a piece may need the scales of all groups, however few its columns are.
  std::int64_t most_values(const Box& box) const {
    const std::int64_t columns = box[1].count;
    return std::max<std::int64_t>(kCacheTileFloats / std::max(columns, groups()), 1) *
           std::min(columns, kCacheTileFloats);
  }

  std::int64_t groups() const { return input(1).shape()[1]; }

  std::span<std::int32_t> indices_of(Range columns, Worker& worker, Scratch& scratch) const {
    std::byte* bytes = scratch.take(input(3).bytes({columns}));
    input(3).produce({columns}, bytes, worker);
    return {reinterpret_cast<std::int32_t*>(bytes), static_cast<std::size_t>(columns.count)};
  }

  void require_group(std::int32_t index) const {
    if (index >= 0 && index < groups()) return;
    fail(ErrorCode::ValueOutOfRange, "it has {} groups, and its g_idx names group {}", groups(),
         index);
  }

  /// The size of the groups if they follow one another from the first, and otherwise 0.
  static std::size_t regular_group(std::span<const std::int32_t> indices) {
    const auto size = static_cast<std::size_t>(std::ranges::count(indices, 0));
    for (std::int32_t group = 0; !indices.empty(); ++group) {
      const std::span own = indices.first(std::min(size, indices.size()));
      if (std::ranges::count(own, group) != std::ssize(own)) return 0;
      indices = indices.subspan(own.size());
    }
    return size;
  }
};

}  // namespace

StepPtr scales_in_f32(const StepPtr& scales, DType byte_dtype) {
  const bool are_bytes = scales->dtype() == DType::U8;
  return cast_step(are_bytes ? std::make_shared<Relabeled>(scales, byte_dtype) : scales,
                   DType::F32);
}

StepPtr constant_step(float value) {
  return reshape_step(bytes_step({reinterpret_cast<const char*>(&value), sizeof value}, DType::F32),
                      {});
}

StepPtr bytes_step(std::string_view bytes, DType dtype) {
  // The memory is not a tensor's, which would count as in use for as long as the view lives.
  const auto words = std::make_shared<std::vector<std::int64_t>>(bytes.size() / 8 + 1);
  std::memcpy(words->data(), bytes.data(), bytes.size());
  const Shape shape{std::ssize(bytes) / dtype_info(dtype).block_bytes};
  return memory_step(Tensor::wrap(words->data(), dtype, shape, {1}, words));
}

Shape block_counts(Shape shape, const Shape& block) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = std::max<std::int64_t>((shape[axis] + block[axis] - 1) / block[axis], 1);
  }
  return shape;
}

StepPtr scaled_step(const StepPtr& values, const BlockScales& scales) {
  if (element_count(values->shape()) == 0) return values;
  const bool is_scalar = values->shape().empty();  // It gets an axis for the time being.
  const Shape block = is_scalar ? Shape{1} : scales.block;
  std::vector<StepPtr> inputs{is_scalar ? reshape_step(values, {1}) : values};
  const Shape counts = block_counts(inputs.front()->shape(), block);
  inputs.push_back(reshape_step(scales_in_f32(scales.scales), counts));
  if (scales.zeros) inputs.push_back(reshape_step(cast_step(scales.zeros, DType::F32), counts));
  return reshape_step(std::make_shared<ScaledInBlocks>(inputs, block, scales.how), values->shape());
}

bool is_per_matrix(const Shape& part, const Shape& values) {
  const Shape stack(values.begin(), values.end() - std::min<std::ptrdiff_t>(std::ssize(values), 2));
  return element_count(part) == 1 ||
         (element_count(part) == element_count(stack) && begins_with(part, stack));
}

StepPtr scaled_per_matrix_step(const StepPtr& values, const StepPtr& scales, Scale how) {
  if (!scales) return values;
  Shape block = values->shape();
  if (element_count(scales->shape()) != 1 && block.size() > 2)
    std::fill_n(block.begin(), block.size() - 2, 1);
  return scaled_step(values, {.scales = scales, .block = block, .how = how});
}

StepPtr scaled_by_index_step(const StepPtr& values, const StepPtr& scales, const StepPtr& zeros,
                             const StepPtr& indices) {
  return std::make_shared<ScaledByIndex>(
      std::vector{values, scales_in_f32(scales),
                  zeros ? cast_step(zeros, DType::F32) : zeros_step(DType::F32, scales->shape()),
                  cast_step(indices, DType::I32)});
}

}  // namespace loadstone::schemes
