// FP8 codes with a scale for the tensor, for each row or for each block, in any tool's naming.

#include <algorithm>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "loadstone/text.h"
#include "schemes/block_scales.h"

namespace loadstone::schemes {
namespace {

constexpr std::int64_t kLongestBlock = std::int64_t{1} << 30;

/// The config's blocks for the last two axes, in transformers' spelling or compressed-tensors'.
Shape configured_blocks(const ScaledWeight& weight) {
  const std::optional<formats::Settings> settings = weight.settings();
  if (!settings) return {};
  formats::Settings sizes = (*settings)["weight_block_size"];
  if (!sizes.is_set())
    sizes = (*settings)["config_groups"]["group_0"]["weights"]["block_structure"];
  Shape blocks;
  for (const formats::Settings& size : sizes.items()) {
    blocks.push_back(size.integer(1, kLongestBlock).value_or(1));
  }
  return blocks;
}

/// How many of `length` values share each of `count` scales, or 0 if that cannot be told.
std::int64_t block_length(std::int64_t length, std::int64_t count, std::int64_t configured) {
  constexpr std::int64_t kUsualBlock = 128;
  const auto fits = [&](std::int64_t block) { return (length + block - 1) / block == count; };
  if (count == 1) return std::max<std::int64_t>(length, 1);
  if (count == length) return 1;
  if (configured != 0 && fits(configured)) return configured;
  if (count == 0 || length % count != 0) return fits(kUsualBlock) ? kUsualBlock : 0;
  // 192 values with 2 scales may be 96 and 96, or 128 and 64.
  return length / count != kUsualBlock && fits(kUsualBlock) ? 0 : length / count;
}

Scaling fp8_layout(const ScaledWeight& weight, std::int64_t /*group_size*/) {
  if (weight.part(PartRole::Other) ||
      std::ranges::count(weight.parts().roles, PartRole::Scales) > 1) {
    fail(ErrorCode::Unsupported,
         "it is scaled FP8 with zero points, group indices or a second scale, which this version "
         "does not decode; leave it in its stored dtype");
  }
  const engine::Step& scales = *weight.part(PartRole::Scales);
  const Shape& shape = weight.shape();
  Shape counts = element_count(scales.shape()) == 1 ? Shape{} : scales.shape();
  // Scales of a lower rank go with the first axes. ONNX names the axis in its graph.
  const bool has_axes =
      counts.size() == shape.size() || counts.empty() ||
      (begins_with(shape, counts) && weight.parts().origin->description.format != "onnx");
  if (!has_axes || (scales.type().kind != DTypeKind::Float && scales.dtype() != DType::U8)) {
    weight.refuse_part("scales", scales);
  }
  counts.resize(shape.size(), 1);
  const Shape configured =
      counts.size() < 2 || element_count(counts) == 1 ? Shape{} : configured_blocks(weight);
  Scaling layout{.mode = "fp8", .bits = 8, .shape = shape};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::size_t from_end = shape.size() - axis;
    const std::int64_t given =
        from_end <= configured.size() ? configured[configured.size() - from_end] : 0;
    layout.block.push_back(block_length(shape[axis], counts[axis], given));
    if (layout.block.back() != 0) continue;
    fail(ErrorCode::Unsupported,
         "it is {} (scaled FP8), and its scales {} do not tell the size of a block; it needs a "
         "config.json with a quantization_config.weight_block_size that fits",
         to_string(shape), to_string(scales.shape()));
  }
  return layout;
}

StepPtr decode_fp8(const StepPtr& weight, const Scaling& layout) {
  const bool is_scalar = layout.shape.empty();  // It gets an axis for the time being.
  const StepPtr values = engine::reshape_step(engine::cast_step(weight, DType::F32),
                                              is_scalar ? Shape{1} : layout.shape);
  const StepPtr scales = ScaledWeight::of(weight)->part(PartRole::Scales);
  return engine::reshape_step(multiplied_step(values, scales, is_scalar ? Shape{1} : layout.block),
                              layout.shape);
}

bool has_one_scale(const Scaling& layout, std::size_t axis) {
  return layout.block[axis] >= layout.shape[axis];
}

std::int64_t fp8_cut_unit(const Scaling& layout, std::size_t axis) {
  return has_one_scale(layout, axis) ? 1 : layout.block[axis];
}

StepPtr cut_fp8(const StepPtr& weight, const Scaling& layout, std::size_t axis,
                const engine::Portion& portion) {
  return cut_with_scales(weight, layout, axis, portion, portion, has_one_scale(layout, axis));
}

}  // namespace

Scheme fp8_scheme() {
  return {.name = "scaled FP8",
          .namings = usual_namings(is_fp8),
          .layout = fp8_layout,
          .decode = decode_fp8,
          .modes = {"fp8"},
          .cut_unit = fp8_cut_unit,
          .cut = cut_fp8};
}

}  // namespace loadstone::schemes
