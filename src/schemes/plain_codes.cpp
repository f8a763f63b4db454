#include "schemes/plain_codes.h"

#include <algorithm>
#include <set>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "loadstone/text.h"
#include "schemes/block_scales.h"
#include "schemes/weight_cut.h"

namespace loadstone::schemes {
namespace {

/// How many of `length` values share each of `count` scales, or 0 if that cannot be told.
std::int64_t block_length(std::int64_t length, std::int64_t count, std::int64_t declared) {
  constexpr std::int64_t kUsualBlock = 128;
  const auto fits = [&](std::int64_t block) { return (length + block - 1) / block == count; };
  if (count == 1) return std::max<std::int64_t>(length, 1);
  if (count == length) return 1;
  if (declared != 0) return fits(declared) ? declared : 0;
  if (count == 0 || length % count != 0) return fits(kUsualBlock) ? kUsualBlock : 0;
  // 192 values with 2 scales may be 96 and 96, or 128 and 64.
  return length / count != kUsualBlock && fits(kUsualBlock) ? 0 : length / count;
}

/// Nothing if one of its lengths cannot be told.
std::optional<Shape> block_of(const Shape& shape, const Shape& counts, const Shape& declared) {
  Shape block;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::size_t from_end = shape.size() - axis;
    const std::int64_t given =
        from_end <= declared.size() ? declared[declared.size() - from_end] : 0;
    block.push_back(block_length(shape[axis], counts[axis], given));
  }
  return std::ranges::count(block, 0) == 0 ? std::optional(block) : std::nullopt;
}

/// ModelOpt leaves an axis of length 1 after each of a matrix's two.
bool has_spacer_axes(const Shape& scales, const Shape& values) {
  return values.size() == 2 && scales.size() == 4 && scales[1] == 1 && scales[3] == 1;
}

/// How many scales there are along each axis.
Shape scale_counts(const ScaledWeight& weight, const Shape& shape) {
  const engine::Step& scales = *weight.part(PartRole::Scales);
  Shape counts = element_count(scales.shape()) == 1 ? Shape{} : scales.shape();
  if (has_spacer_axes(counts, shape)) counts = {counts[0], counts[2]};
  // Scales of a lower rank go with the first axes. ONNX names the axis in its graph.
  const bool has_axes =
      counts.size() == shape.size() || counts.empty() ||
      (begins_with(shape, counts) && weight.declarations().origin().description.format != "onnx");
  if (!has_axes || (scales.type().kind != DTypeKind::Float && scales.dtype() != DType::U8)) {
    weight.refuse_part("scales", scales);
  }
  counts.resize(shape.size(), 1);
  return counts;
}

}  // namespace

Shape block_of_scales(const ScaledWeight& weight, const Shape& shape,
                      std::span<const Shape> declared) {
  const Shape counts = scale_counts(weight, shape);
  std::set<Shape> blocks;
  for (const Shape& each : declared) {
    if (const auto block = block_of(shape, counts, each)) blocks.insert(*block);
  }
  if (blocks.size() == 1) return *blocks.begin();
  // A model may mix groups within rows with the blocks that it declares, but not other blocks.
  const std::optional<Shape> guess = block_of(shape, counts, {});
  const bool spans_rows = guess && guess->size() > 1 && guess->end()[-2] > 1;
  if (guess && blocks.empty() && (declared.empty() || !spans_rows)) return *guess;
  fail(ErrorCode::Unsupported,
       "it is {} ({}), and its scales {} do not tell the size of a block; it needs a "
       "config.json with a quantization_config.weight_block_size that fits",
       to_string(shape), weight.scheme().name, to_string(weight.part(PartRole::Scales)->shape()));
}

Scaling plain_layout(const ScaledWeight& weight, std::span<const Shape> declared) {
  const Shape block = block_of_scales(weight, weight.shape(), declared);
  const Shape& scales = weight.part(PartRole::Scales)->shape();
  if (const StepPtr zeros = weight.part(PartRole::ZeroPoints)) {
    const bool are_single = element_count(zeros->shape()) == 1 && element_count(scales) == 1;
    const bool are_numbers = is_integer(zeros->type()) || zeros->type().kind == DTypeKind::Float;
    if (!are_numbers || (!are_single && zeros->shape() != scales))
      weight.refuse_part("zero points", *zeros);
  }
  return {std::string(is_fp8(weight.type()) ? kFp8Mode : kInt8Mode), 8, weight.shape(), block};
}

StepPtr decode_plain(const StepPtr& weight, const Scaling& layout) {
  const ScaledWeight& parts = *ScaledWeight::of(weight);
  return scaled_step(
      engine::cast_step(weight, DType::F32),
      {parts.part(PartRole::Scales), layout.block, parts.part(PartRole::ZeroPoints)});
}

std::int64_t plain_cut_unit(const ScaledWeight& /*weight*/, const Scaling& layout,
                            std::size_t axis) {
  return scale_unit(layout, axis);
}

StepPtr cut_plain(const StepPtr& weight, const Scaling& layout, std::size_t axis,
                  const engine::Portion& portion) {
  WeightCut cut(weight, layout, axis, portion);
  const Shape& scales = ScaledWeight::of(weight)->part(PartRole::Scales)->shape();
  for (const PartRole role : {PartRole::Scales, PartRole::ZeroPoints})
    cut.cut_blocks(role, has_spacer_axes(scales, layout.shape) ? 2 * axis : axis);
  return std::move(cut).with_codes(StoredAxis{axis});
}

}  // namespace loadstone::schemes
