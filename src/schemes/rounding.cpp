#include "schemes/rounding.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "engine/steps/first_pass.h"
#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "kernels/cast.h"
#include "kernels/codes/codes.h"
#include "schemes/block_scales.h"

namespace loadstone::schemes {
namespace {

using namespace engine;

constexpr float kLargestFp8 = 448;
constexpr float kLargestFp4 = 6;

/// What a block's largest magnitude becomes. For integers it is half their range, as in
/// compressed-tensors.
float largest_code(CodeType codes) {
  return codes == CodeType::Fp8 ? kLargestFp8 : codes == CodeType::Fp4 ? kLargestFp4 : 7.5F;
}

std::span<float> zeroed_floats(Scratch& scratch, std::size_t count) {
  const std::span floats(reinterpret_cast<float*>(scratch.take(count * sizeof(float))), count);
  std::ranges::fill(floats, 0.0F);
  return floats;
}

void require_finite(std::span<const float> numbers) {
  const auto is_finite = [](float each) { return std::isfinite(each); };
  if (std::ranges::count_if(numbers, is_finite) != std::ssize(numbers))
    require_encoded(kernels::Encoded::NotFinite);
}

/// The largest magnitude in each block of a matrix. It takes boxes whose last axis has a step of 1.
class BlockMaxima final : public DerivedStep {
 public:
  BlockMaxima(const StepPtr& values, Shape block)
      : DerivedStep(DType::F32, block_counts(values->shape(), block), values),
        block_(std::move(block)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    Scratch for_maxima(worker);
    Scratch for_values(worker);
    const std::span maxima = zeroed_floats(for_maxima, volume(box));
    // Blocks of one row are read together, and taller ones a row of blocks at a time.
    const std::int64_t together = block_[0] == 1 ? box[0].count : 1;
    for (std::int64_t first = 0; first < box[0].count; first += together) {
      const Box values = values_for({box[0].subrange({first, together}), box[1]});
      const Tiling tiling(shape_of(values), kCacheTileFloats, block_[1]);
      for (std::int64_t i = 0, count = tiling.count(); i < count; ++i) {
        const Box tile = tiling.tile(i);
        const std::byte* rows = fetch(input(), subbox(values, tile), worker, for_values);
        for (std::int64_t row = 0; row < tile[0].count; ++row) {
          const std::int64_t own = first + (tile[0].start + row) / block_[0];
          kernels::codes::kernels().raise_maxima(
              block_[1], rows + bytes_of(type(), row * tile[1].count),
              &maxima[own * box[1].count + tile[1].start / block_[1]], tile[1].count);
        }
      }
    }
    require_finite(maxima);
    std::memcpy(out, maxima.data(), maxima.size_bytes());
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(values_for(box)));
  }

  std::size_t widest_value() const override {
    return input().widest_value() * element_count(block_);
  }

 private:
  Box values_for(Box box) const {
    for (std::size_t axis = 0; axis < box.size(); ++axis) {
      if (block_[axis] == 1) continue;
      const std::int64_t start = box[axis].start * block_[axis];
      const std::int64_t end =
          std::min((box[axis].last() + 1) * block_[axis], input().shape()[axis]);
      box[axis] = {start, end - start};
    }
    return box;
  }

  Shape block_;
};

StepPtr block_maxima(const StepPtr& values, const Shape& block) {
  // Two at a time, since a block of one element would let strided boxes through.
  return from_whole_blocks_step(std::make_shared<BlockMaxima>(values, block), 2);
}

float global_scale_in(const Rounding& how, Worker& worker) {
  float global = 1;
  if (how.global_scale)
    how.global_scale->produce({{0, 1}}, reinterpret_cast<std::byte*>(&global), worker);
  return global;
}

/// Turns maxima into the scales that make them the `largest` code, as those are stored but in F32.
void make_scales(std::span<float> maxima, float largest, const Rounding& how, float global,
                 Worker& worker) {
  const float most = how.scales == DType::F8_E4M3 ? kLargestFp8 : INFINITY;
  for (float& each : maxima) each = std::min(each / largest * global, most);
  if (how.scales != DType::F32) {
    Scratch scratch(worker);
    std::byte* narrow = scratch.take(maxima.size_bytes());
    std::byte* wide = std::as_writable_bytes(maxima).data();
    if (kernels::find_cast(DType::F32, how.scales)(wide, narrow, maxima.size()))
      require_encoded(kernels::Encoded::TooLarge);
    kernels::find_cast(how.scales, DType::F32)(narrow, wide, maxima.size());
  }
  // Runtimes divide by scales, so none is 0.
  const float least = how.scales == DType::F8_E4M3 ? 0x1p-9F : 0x1p-24F;
  for (float& each : maxima) each = each == 0 ? least : each;
}

void divide_all(std::span<float> scales, float global) {
  kernels::codes::kernels().divide(scales.size(), &global, INFINITY,
                                   std::as_writable_bytes(scales).data(), scales.size());
}

/// FP4 has no code between 4 and 6, so a group often loses less if its largest value becomes 4.
/// This turns maxima into the better of those two scales.
void make_fp4_scales(std::span<float> maxima, const std::byte* values, const Rounding& how,
                     float global, Worker& worker) {
  const std::size_t count = maxima.size();
  Scratch scratch(worker);
  const std::span all = zeroed_floats(scratch, 4 * count);
  const std::span for_four = all.first(count);
  const std::span applied = all.subspan(count, count);
  const auto errors_of = [&](std::span<float> scales, float largest, float* errors) {
    make_scales(scales, largest, how, global, worker);
    std::ranges::copy(scales, applied.begin());
    divide_all(applied, global);
    kernels::codes::kernels().find_fp4_errors(values, applied.data(), errors, count);
    return errors;
  };
  std::ranges::copy(maxima, for_four.begin());
  const float* of_four = errors_of(for_four, 4, &all[2 * count]);
  const float* of_six = errors_of(maxima, kLargestFp4, &all[3 * count]);
  for (std::size_t i = 0; i < count; ++i) {
    const float four = for_four[i];
    const float six = maxima[i];
    maxima[i] = of_four[i] < of_six[i] ? four : six;
  }
}

/// The stored scales, in F32, of values whose rows hold whole blocks of one row.
std::span<float> scales_within_rows(const std::byte* values, std::size_t count, const Rounding& how,
                                    float global, Worker& worker, Scratch& scratch) {
  const std::span scales = zeroed_floats(scratch, count / how.block[1]);
  kernels::codes::kernels().raise_maxima(how.block[1], values, scales.data(), count);
  require_finite(scales);
  if (how.codes == CodeType::Fp4) {
    make_fp4_scales(scales, values, how, global, worker);
  } else {
    make_scales(scales, largest_code(how.codes), how, global, worker);
  }
  return scales;
}

/// Its inputs are the values, and perhaps the global scale. It takes boxes whose last axis has a
/// step of 1.
class ScalesWithinRows final : public DerivedStep {
 public:
  ScalesWithinRows(const std::vector<StepPtr>& inputs, Rounding how)
      : DerivedStep(DType::F32, block_counts(inputs.front()->shape(), how.block), inputs),
        how_(std::move(how)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    const float global = global_scale_in(how_, worker);
    Scratch for_values(worker);
    Scratch for_scales(worker);
    const std::int64_t most = std::max<std::int64_t>(kCacheTileFloats / how_.block[1], 1);
    in_pieces(*this, box, out, most, 1, [&](const Box& piece, std::byte* to) {
      const Box wanted = values_for(piece);
      const std::span scales = scales_within_rows(fetch(input(), wanted, worker, for_values),
                                                  volume(wanted), how_, global, worker, for_scales);
      std::memcpy(to, scales.data(), scales.size_bytes());
    });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(values_for(box)));
  }

  std::size_t widest_value() const override { return input().widest_value() * how_.block[1]; }

 private:
  Box values_for(const Box& box) const { return with_last_axis_scaled(box, how_.block[1], 1); }

  Rounding how_;
};

/// The scales of blocks that span rows, from their maxima.
class ScalesOfMaxima final : public DerivedStep {
 public:
  ScalesOfMaxima(const StepPtr& maxima, Rounding how)
      : DerivedStep(DType::F32, maxima->shape(), maxima), how_(std::move(how)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    Scratch scratch(worker);
    const std::span scales(produce_floats(input(), box, worker, scratch), volume(box));
    make_scales(scales, largest_code(how_.codes), how_, 1, worker);
    std::memcpy(out, scales.data(), scales.size_bytes());
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(box));
  }

 private:
  Rounding how_;
};

/// Its inputs are the values, and then the scales if blocks span rows, or else perhaps the global
/// scale. It finds the scales within rows by itself, and so reads each value once. It takes boxes
/// of whole blocks of the last axis only.
class RoundedCodes final : public DerivedStep {
 public:
  RoundedCodes(const std::vector<StepPtr>& inputs, Rounding how)
      : DerivedStep(dtype_for(how.codes), shape_for(inputs.front()->shape(), how.codes), inputs),
        how_(std::move(how)) {}

  static std::int64_t codes_in_element(CodeType codes) {
    return codes == CodeType::Fp8 ? 1 : codes == CodeType::Fp4 ? 2 : 8;
  }

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    const std::int64_t packed = codes_in_element(how_.codes);
    const float global = global_scale_in(how_, worker);
    Scratch for_values(worker);
    in_pieces(*this, box, out, kCacheTileFloats / packed, how_.block[1] / packed,
              [&](const Box& piece, std::byte* to) {
                const Box wanted = values_for(piece);
                auto* values = reinterpret_cast<std::byte*>(
                    produce_floats(input(), wanted, worker, for_values));
                divide_by_scales(wanted, values, global, worker);
                pack(values, to, volume(wanted));
              });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(values_for(box)));
  }

  std::size_t widest_value() const override {
    return input().widest_value() * codes_in_element(how_.codes);
  }

 private:
  static DType dtype_for(CodeType codes) {
    return codes == CodeType::Fp8   ? DType::F8_E4M3
           : codes == CodeType::Fp4 ? DType::U8
                                    : DType::I32;
  }
  static Shape shape_for(const Shape& values, CodeType codes) {
    return {values[0], values[1] / codes_in_element(codes)};
  }

  Box values_for(const Box& box) const {
    return with_last_axis_scaled(box, codes_in_element(how_.codes), 1);
  }

  void divide_by_scales(const Box& box, std::byte* values, float global, Worker& worker) const {
    const kernels::codes::Kernels& kernels = kernels::codes::kernels();
    const std::int64_t group = how_.block[1];
    const float limit = how_.codes == CodeType::Int4 ? 8 : largest_code(how_.codes);
    Scratch scratch(worker);
    if (how_.block[0] == 1) {
      const std::span scales =
          scales_within_rows(values, volume(box), how_, global, worker, scratch);
      divide_all(scales, global);
      return kernels.divide(group, scales.data(), limit, values, volume(box));
    }
    const Range blocks{box[1].start / group, (box[1].count + group - 1) / group};
    const float* scales = nullptr;
    for (std::int64_t row = 0, fetched = -1; row < box[0].count; ++row) {
      const std::int64_t own = (box[0].start + row * box[0].step) / how_.block[0];
      if (std::exchange(fetched, own) != own)
        scales = produce_floats(input(1), {{own, 1}, blocks}, worker, scratch);
      kernels.divide(group, scales, limit, values + row * box[1].count * sizeof(float),
                     box[1].count);
    }
  }

  void pack(const std::byte* values, std::byte* codes, std::size_t count) const {
    const kernels::codes::Kernels& kernels = kernels::codes::kernels();
    if (how_.codes == CodeType::Fp8) {
      kernels::find_cast(DType::F32, DType::F8_E4M3)(values, codes, count);
    } else {
      (how_.codes == CodeType::Int4 ? kernels.pack_int4 : kernels.pack_fp4)(values, codes, count);
    }
  }

  Rounding how_;
};

/// Its inputs are the maxima of some matrices' blocks.
class SharedGlobalScale final : public Step {
 public:
  explicit SharedGlobalScale(std::vector<StepPtr> maxima)
      : Step(DType::F32, {1}, std::move(maxima)) {}

  void produce(const Box& /*box*/, std::byte* out, Worker& worker) const override {
    Scratch scratch(worker);
    float largest = 0;
    for (const StepPtr& maxima : inputs()) {
      const Box all = whole(maxima->shape());
      const std::span each(produce_floats(*maxima, all, worker, scratch), volume(all));
      largest = std::max(largest, std::ranges::max(each));
    }
    const float quotient = kLargestFp8 * kLargestFp4 / largest;
    const float global = std::isfinite(quotient) ? quotient : 1;
    std::memcpy(out, &global, sizeof global);
  }
};

}  // namespace

RoundedMatrix rounded_matrix(const StepPtr& values, const Rounding& how) {
  std::vector<StepPtr> inputs{values};
  StepPtr scales;
  if (how.block[0] > 1) {
    scales = std::make_shared<FirstPass>(
        std::make_shared<ScalesOfMaxima>(block_maxima(values, how.block), how));
    inputs.push_back(scales);
  } else {
    if (how.global_scale) inputs.push_back(how.global_scale);
    // Two at a time, since a block of one element would let strided boxes through.
    scales = from_whole_blocks_step(std::make_shared<ScalesWithinRows>(inputs, how), 2);
  }
  const std::int64_t block = how.block[1] / RoundedCodes::codes_in_element(how.codes);
  return {from_whole_blocks_step(std::make_shared<RoundedCodes>(inputs, how), block),
          cast_step(scales, how.scales)};
}

StepPtr shared_global_scale(const std::vector<StepPtr>& matrices) {
  // Enough blocks for all threads, and few enough to be kept for every matrix of a large model.
  constexpr std::int64_t kBlocks = 64;
  std::vector<StepPtr> maxima;
  for (const StepPtr& matrix : matrices) {
    const Shape& shape = matrix->shape();
    maxima.push_back(std::make_shared<FirstPass>(
        block_maxima(matrix, {(shape[0] + kBlocks - 1) / kBlocks, shape[1]})));
  }
  return std::make_shared<SharedGlobalScale>(std::move(maxima));
}

}  // namespace loadstone::schemes
