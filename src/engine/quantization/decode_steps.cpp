// Steps that make F32 values from a weight and its scales.

#include <algorithm>
#include <numeric>

#include "engine/quantization/mlx.h"
#include "engine/quantization/scaled_weight.h"
#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "kernels/cast.h"
#include "kernels/scaled/scaled.h"

namespace loadstone::engine {
namespace {

using formats::Role;

/// The same bytes under another dtype of the same size.
class Relabeled final : public UnaryStep {
 public:
  Relabeled(const StepPtr& input, DType dtype) : UnaryStep(dtype, input->shape(), input) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    input().produce(box, out, worker);
  }
};

/// Scales that are stored as U8 stand for `byte_dtype`.
StepPtr in_f32(const StepPtr& scales, DType byte_dtype = DType::F8_E8M0) {
  const bool is_bytes = scales->dtype() == DType::U8;
  return cast_step(is_bytes ? std::make_shared<Relabeled>(scales, byte_dtype) : scales, DType::F32);
}

/// F32 values, each times the scale of its block, which counts in `unit`.
class Multiplied final : public UnaryStep {
 public:
  Multiplied(const StepPtr& values, const StepPtr& scales, Shape block, float unit = 1)
      : UnaryStep(DType::F32, values->shape(), values), block_(std::move(block)), unit_(unit) {
    Shape counts = shape();
    for (std::size_t axis = 0; axis < counts.size(); ++axis) {
      counts[axis] = std::max<std::int64_t>((counts[axis] + block_[axis] - 1) / block_[axis], 1);
    }
    scales_ = reshape_step(in_f32(scales), counts);
  }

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

  std::optional<DeviceRecipe> device_recipe(const Box& box) const override {
    std::optional<DeviceRecipe> recipe = input().device_recipe(box);
    const Range columns = box.back();
    if (!recipe || recipe->scale_group != 0 || columns.step != 1) return std::nullopt;
    // A group is short, so that a long row can be cut between groups. It lies within one block.
    constexpr std::int64_t kLongestGroup = 1024;
    std::int64_t group = std::gcd(columns.count, kLongestGroup);
    const std::int64_t block = block_.back();
    if (columns.start / block != columns.last() / block) {
      group = std::gcd(group, std::gcd(columns.start, block));
    }
    recipe->scale_group = group;
    recipe->write_scales = [this, box, columns, group, block](float* out, Worker& worker) {
      for_each_row(box, worker, [&](std::int64_t, const float* scales) {
        std::int64_t within_block = columns.start % block;
        for (std::int64_t column = 0; column < columns.count; column += group) {
          *out++ = *scales;
          if ((within_block += group) == block) {
            within_block = 0;
            ++scales;
          }
        }
      });
    };
    return recipe;
  }

 private:
  /// Calls `work(row, scales)` for each row of the box, with the scales of the row's blocks.
  template <class Work>
  void for_each_row(const Box& box, Worker& worker, Work work) const {
    Scratch scratch(worker);
    const Box cover = scales_for(box);
    float* scales = produce_floats(*scales_, cover, worker, scratch);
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
  StepPtr scales_;
};

/// MLX's packed codes. Takes boxes of whole groups only. Without biases, the codes are floats.
class Unpacked final : public UnaryStep {
 public:
  Unpacked(const StepPtr& words, const Scaling& layout, StepPtr scales, StepPtr biases)
      : UnaryStep(DType::F32, layout.shape, words),
        bits_(layout.bits),
        group_(layout.block.back()),
        scales_(std::move(scales)),
        biases_(std::move(biases)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    const kernels::scaled::Kernels& kernels = kernels::scaled::kernels();
    const auto group = static_cast<std::size_t>(group_);
    Scratch for_scales(worker);
    Scratch for_biases(worker);
    Scratch for_codes(worker);
    in_pieces(*this, box, out, kCacheTileFloats, group_, [&](const Box& piece, std::byte* to) {
      const Box groups = with_last_axis_scaled(piece, 1, group_);
      const float* scales = produce_floats(*scales_, groups, worker, for_scales);
      const float* biases =
          biases_ ? produce_floats(*biases_, groups, worker, for_biases) : nullptr;
      const std::byte* codes = fetch(input(), words_for(piece), worker, for_codes);
      if (biases != nullptr) {
        kernels.decode_affine({bits_, group}, codes, scales, biases, to, volume(piece));
      } else if (bits_ == 4) {
        kernels.decode_fp4(group, codes, scales, to, volume(piece));
      } else {
        kernels::find_cast(DType::F8_E4M3, DType::F32)(codes, to, volume(piece));
        kernels.multiply(group, scales, to, volume(piece));
      }
    });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(words_for(box)));
  }

 private:
  Box words_for(const Box& box) const { return with_last_axis_scaled(box, bits_, mlx::kWordBits); }

  int bits_;
  std::int64_t group_;
  StepPtr scales_;
  StepPtr biases_;
};

StepPtr with_global_scale(const StepPtr& scales, const StepPtr& global) {
  if (!global) return scales;
  Shape block = scales->shape();
  if (element_count(global->shape()) != 1) std::fill_n(block.begin(), global->shape().size(), 1);
  return std::make_shared<Multiplied>(scales, global, block, mlx::kGlobalScaleUnit);
}

}  // namespace

StepPtr decode_step(const StepPtr& weight, const Scaling& layout) {
  const ScaledWeight& parts = *ScaledWeight::of(weight);
  StepPtr scales = parts.part(Role::Scales);
  if (parts.recipe().scheme == formats::kScaledFp8) {
    // A scalar gets an axis for the time being.
    const bool is_scalar = layout.shape.empty();
    const StepPtr values =
        reshape_step(cast_step(weight, DType::F32), is_scalar ? Shape{1} : layout.shape);
    return reshape_step(
        std::make_shared<Multiplied>(values, scales, is_scalar ? Shape{1} : layout.block),
        layout.shape);
  }
  StepPtr biases = parts.part(Role::Biases);
  if (biases) {
    scales = in_f32(scales);
    biases = in_f32(biases);
  } else {
    const auto& mode = *std::ranges::find(mlx::kFloatModes, layout.mode, &mlx::FloatMode::name);
    scales = with_global_scale(in_f32(scales, mode.scales), parts.part(Role::GlobalScale));
  }
  return from_whole_blocks_step(std::make_shared<Unpacked>(weight, layout, scales, biases),
                                layout.block.back());
}

}  // namespace loadstone::engine
