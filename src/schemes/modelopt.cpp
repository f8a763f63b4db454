// The weights of NVIDIA's ModelOpt. Its FP8 and MXFP8 are in fp8.cpp.
//
//   weight U8   NVFP4, whose global scale `weight_scale_2` multiplies the others, or MXFP4
//   weight I8   `code * scale`, with a scale for each output
//
// ComfyUI's NVFP4 has the same names and shapes in another order, so the model must declare these.

#include "core/messages.h"
#include "schemes/fp4_codes.h"
#include "schemes/plain_codes.h"
#include "schemes/weight_cut.h"

namespace loadstone::schemes {
namespace {

Scaling modelopt_layout(const ScaledWeight& weight, std::int64_t /*group_size*/) {
  const engine::Step& scales = *weight.part(PartRole::Scales);
  if (weight.dtype() == DType::I8) {
    weight.require_only({PartRole::Scales});
    return plain_layout(weight);
  }
  if (scales.type().block_bytes != 1) {
    fail(
        ErrorCode::Unsupported,
        "it is ModelOpt's INT4, with scales in {}, which this version does not decode; leave it in "
        "its stored dtype",
        scales.type().name);
  }
  return fp4_layout(weight, "modelopt-nvfp4", "modelopt-mxfp4");
}

StepPtr decode_modelopt(const StepPtr& weight, const Scaling& layout) {
  return layout.mode == kInt8Mode ? decode_plain(weight, layout)
                                  : decode_fp4(weight, layout, Scale::Multiplies);
}

std::int64_t modelopt_cut_unit(const ScaledWeight& /*weight*/, const Scaling& layout,
                               std::size_t axis) {
  return layout.mode == kInt8Mode ? scale_unit(layout, axis) : layout.block[axis];
}

StepPtr cut_modelopt(const StepPtr& weight, const Scaling& layout, std::size_t axis,
                     const engine::Portion& portion) {
  return (layout.mode == kInt8Mode ? cut_plain : cut_fp4)(weight, layout, axis, portion);
}

}  // namespace

Scheme modelopt_scheme() {
  return {.name = "ModelOpt",
          .namings = {declared_naming(is_bytes), declared_naming(is_int8)},
          .layout = modelopt_layout,
          .decode = decode_modelopt,
          .modes = {"modelopt-nvfp4", "modelopt-mxfp4", kInt8Mode},
          .cut_unit = modelopt_cut_unit,
          .cut = cut_modelopt,
          .methods = {"modelopt", "modelopt_fp4"},
          .side_file = "hf_quant_config.json",
          .plain_modules_key = "ignore",
          .plain_modules_in_side_file = "/quantization/exclude_modules"};
}

}  // namespace loadstone::schemes
