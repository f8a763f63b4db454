#include "schemes/fp4_codes.h"

#include "core/messages.h"
#include "schemes/packed_codes.h"
#include "schemes/weight_cut.h"

namespace loadstone::schemes {

Scaling fp4_layout(const ScaledWeight& weight, std::string_view nvfp4, std::string_view mxfp4) {
  weight.require_only({PartRole::Scales, PartRole::GlobalScale});
  const engine::Step& scales = *weight.part(PartRole::Scales);
  const StepPtr global = weight.part(PartRole::GlobalScale);
  const bool is_nvfp4 = scales.dtype() == DType::F8_E4M3;
  const bool is_mxfp4 = scales.dtype() == DType::U8 || scales.dtype() == DType::F8_E8M0;
  const std::int64_t group = is_nvfp4 ? kNvfp4Group : kMxfp4Group;
  Shape counts = weight.shape();
  if (counts.size() < 2 || element_count(counts) == 0 || counts.back() % (group / 2) != 0)
    weight.refuse_part("scales", scales);
  counts.back() /= group / 2;
  if ((!is_nvfp4 && !is_mxfp4) || scales.shape() != counts) weight.refuse_part("scales", scales);

  Scaling layout{std::string(is_nvfp4 ? nvfp4 : mxfp4), 4, counts, Shape(counts.size(), 1)};
  layout.shape.back() *= group;
  layout.block.back() = group;
  if (is_nvfp4 && !global) {
    fail(ErrorCode::Malformed, "it is NVFP4 ({}), and has no global scale", weight.scheme().name);
  }
  if (global && (!is_nvfp4 || global->type().kind != DTypeKind::Float ||
                 !is_per_matrix(global->shape(), layout.shape))) {
    weight.refuse_part("global scales", *global);
  }
  return layout;
}

StepPtr decode_fp4(const StepPtr& weight, const Scaling& layout, Scale global) {
  const ScaledWeight& parts = *ScaledWeight::of(weight);
  const StepPtr scales = scaled_per_matrix_step(scales_in_f32(parts.part(PartRole::Scales)),
                                                parts.part(PartRole::GlobalScale), global);
  return scaled_step(fp4_codes_step(weight, layout.shape.back()), {scales, layout.block});
}

StepPtr cut_fp4(const StepPtr& weight, const Scaling& layout, std::size_t axis,
                const engine::Portion& portion) {
  WeightCut cut(weight, layout, axis, portion);
  cut.cut(PartRole::Scales, {axis, 1, layout.block[axis]});
  return std::move(cut).with_codes(StoredAxis{axis, 1, axis + 1 == layout.shape.size() ? 2 : 1});
}

}  // namespace loadstone::schemes
