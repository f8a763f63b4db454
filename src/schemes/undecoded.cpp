// The schemes that are recognised and not decoded. Their weights are copied whole, or refused.

#include "schemes/scheme.h"

namespace loadstone::schemes {
namespace {

bool is_fp4_or_fp6(const DTypeInfo& type) {
  return type.kind == DTypeKind::Float && type.block_elements > 1;
}
bool is_narrow(const DTypeInfo& type) {
  return is_fp8(type) || is_fp4_or_fp6(type) || is_integer(type);
}
bool is_anything(const DTypeInfo& /*type*/) { return true; }

}  // namespace

std::vector<Scheme> undecoded_schemes() {
  return {
      {"AWQ or GPTQ", {{"qweight", is_integer, {{"scales"}}, {{"qzeros"}}}}},
      {"bitsandbytes",
       {{"weight", is_integer, {{"SCB"}}, {{"weight_format"}}},
        // Its 4-bit weights may be stored under any dtype, a floating-point one too.
        {"",
         is_anything,
         {{".absmax"}},
         {{".quant_map"},
          {".nested_absmax"},
          {".nested_quant_map"},
          {".quant_state.bitsandbytes__nf4"},
          {".quant_state.bitsandbytes__fp4"}}}}},
      {"HQQ", {{"W_q", is_integer, {{"scale"}}, {{"zero"}}}}},
      {"EXL2",
       {{"q_weight", is_integer, {{"q_scale"}}, {{"q_scale_max"}, {"q_groups"}, {"q_invperm"}}}}},
      {"quanto",
       {{"._data", is_narrow, {{"._scale"}}, {{"._shift"}}},
        {"._data._data", is_narrow, {{"._scale"}}, {{"._shift"}}}}},
      {"ONNX", {{"_quantized", is_narrow, {{"_scale"}}, {{"_zero_point"}}}}},
      {"MXFP4", {{"blocks", is_integer, {{"scales"}}}}},
      {"compressed-tensors",
       {{"weight_packed", is_narrow, {{"weight_scale"}}, usual_namings(is_narrow).front().others}}},
      {"scaled FP4 or FP6", usual_namings(is_fp4_or_fp6)},
      {"scaled integers", usual_namings(is_integer)},
  };
}

}  // namespace loadstone::schemes
