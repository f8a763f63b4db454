// FP8 codes with a scale for the tensor, for each row or for each block, in any tool's naming.

#include "schemes/block_scales.h"
#include "schemes/comfy.h"
#include "schemes/config_groups.h"
#include "schemes/plain_codes.h"

namespace loadstone::schemes {
namespace {

Scaling fp8_layout(const ScaledWeight& weight, std::int64_t /*group_size*/) {
  weight.require_only({PartRole::Scales, PartRole::ZeroPoints, PartRole::Descriptor});
  refuse_other_comfy_formats(weight);
  // One scale leaves no doubt, so such a weight is decoded even beside a config that is broken.
  if (element_count(weight.part(PartRole::Scales)->shape()) == 1 &&
      !weight.declarations().declares(kCompressedTensors)) {
    return plain_layout(weight);
  }
  Scaling layout = plain_layout(weight, declared_blocks(weight));
  require_described(weight, layout, true);
  return layout;
}

}  // namespace

Scheme fp8_scheme() {
  return {.name = kScaledFp8,
          .namings = usual_namings(is_fp8),
          .layout = fp8_layout,
          .decode = decode_plain,
          .modes = {kFp8Mode},
          .cut_unit = plain_cut_unit,
          .cut = cut_plain,
          .methods = {"fp8", "fbgemm_fp8"},
          .plain_modules_key = "modules_to_not_convert"};
}

}  // namespace loadstone::schemes
