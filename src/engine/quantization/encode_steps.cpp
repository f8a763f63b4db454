#include "engine/quantization/encode_steps.h"

#include <cstring>

#include "core/messages.h"
#include "engine/quantization/mlx.h"
#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "kernels/ggml/encode.h"
#include "kernels/scaled/scaled.h"

namespace loadstone::engine {
namespace {

void require_done(kernels::Encoded result) {
  if (result == kernels::Encoded::Done) return;
  fail(ErrorCode::ValueOutOfRange, "it holds {}, so it cannot be quantised; keep it as it is",
       result == kernels::Encoded::NotFinite ? "NaN or Inf" : "values too large for a scale");
}

class EncodedBlocks final : public UnaryStep {
 public:
  EncodedBlocks(const StepPtr& values, DType dtype)
      : UnaryStep(dtype, values->shape(), values), encode_(kernels::ggml::find_encoder(dtype)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    Scratch scratch(worker);
    in_pieces(*this, box, out, kCacheTileFloats, type().block_elements,
              [&](const Box& piece, std::byte* to) {
                require_done(encode_(fetch(input(), piece, worker, scratch), to, volume(piece)));
              });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(box));
  }

 private:
  kernels::ggml::Encoder encode_;
};

enum class AffinePart : std::uint8_t { Words, Scales, Biases };

/// Takes boxes of whole groups only, whose last axis has a step of 1.
class EncodedAffine final : public UnaryStep {
 public:
  EncodedAffine(const StepPtr& values, const Scaling& layout, AffinePart part)
      : UnaryStep(part == AffinePart::Words ? DType::U32 : DType::F32,
                  shape_of(with_last_axis_scaled(whole(values->shape()), per_group(layout, part),
                                                 layout.block.back())),
                  values),
        part_(part),
        bits_(layout.bits),
        group_(layout.block.back()),
        per_group_(per_group(layout, part)) {}

  /// How many of the part's elements belong to one group.
  static std::int64_t per_group(const Scaling& layout, AffinePart part) {
    return part == AffinePart::Words ? layout.block.back() * layout.bits / mlx::kWordBits : 1;
  }

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    Scratch for_values(worker);
    Scratch for_scales(worker);
    in_pieces(*this, box, out, kCacheTileFloats / group_ * per_group_, per_group_,
              [&](const Box& piece, std::byte* to) {
                const std::size_t groups = volume(piece) / per_group_;
                auto* scales =
                    reinterpret_cast<float*>(for_scales.take(2 * groups * sizeof(float)));
                float* biases = scales + groups;
                require_done(kernels::scaled::kernels().encode_affine(
                    {bits_, static_cast<std::size_t>(group_)},
                    fetch(input(), values_for(piece), worker, for_values),
                    part_ == AffinePart::Words ? to : nullptr, scales, biases, groups * group_));
                if (part_ == AffinePart::Words) return;
                std::memcpy(to, part_ == AffinePart::Scales ? scales : biases, bytes(piece));
              });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(values_for(box)));
  }

  std::size_t widest_value() const override {
    return divide_up(input().widest_value() * group_, per_group_);
  }

 private:
  Box values_for(const Box& box) const { return with_last_axis_scaled(box, group_, per_group_); }

  AffinePart part_;
  int bits_;
  std::int64_t group_;
  std::int64_t per_group_;
};

}  // namespace

StepPtr encode_blocks_step(const StepPtr& values, DType dtype) {
  return std::make_shared<EncodedBlocks>(values, dtype);
}

AffineSteps encode_affine_steps(const StepPtr& values, const Scaling& layout, DType scale_dtype) {
  const auto step = [&](AffinePart part) {
    // Two groups at a time, since a block of one element would let strided boxes through.
    return from_whole_blocks_step(std::make_shared<EncodedAffine>(values, layout, part),
                                  2 * EncodedAffine::per_group(layout, part));
  };
  return {step(AffinePart::Words), cast_step(step(AffinePart::Scales), scale_dtype),
          cast_step(step(AffinePart::Biases), scale_dtype)};
}

}  // namespace loadstone::engine
