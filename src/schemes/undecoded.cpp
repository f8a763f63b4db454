// The schemes that are recognised and not decoded. Their weights are copied whole, or refused.

#include "schemes/scheme.h"

namespace loadstone::schemes {
namespace {

constexpr std::string_view kForOneKernel = "whose layout only a GPU kernel defines";

bool is_fp4_or_fp6(const DTypeInfo& type) { return is_narrow(type) && type.block_elements > 1; }
bool is_anything(const DTypeInfo& /*type*/) { return true; }

}  // namespace

std::vector<Scheme> undecoded_schemes() {
  return {
      {"AWQ or GPTQ",
       {{"qweight", is_integer, {{"scales"}}, {{"qzeros"}}, "weight"}},
       "whose zero points differ from tool to tool, so that it is decoded only beside its own "
       "config.json, if that has the quant_method \"awq\" or \"gptq\""},
      {"Marlin",
       {{".B", is_integer, {{".s"}}, {{".workspace"}}, ".weight"},
        {".B_24", is_integer, {{".s"}}, {{".B_meta"}}, ".weight"},
        {"weight_packed", is_integer, {{"scale_packed"}}, {{"meta"}}, "weight"}},
       kForOneKernel},
      {"sparse compressed-tensors",
       {{"compressed",
         is_anything,
         {{"bitmask"}},
         {{"shape"}, {"row_offsets"}, {"weight_scale"}},
         "weight"}}},
      {"HQQ", {{"W_q", is_integer, {{"scale"}}, {{"zero"}}, "weight"}}},
      {"EXL2",
       {{"q_weight",
         is_integer,
         {{"q_scale"}},
         {{"q_scale_max"}, {"q_groups"}, {"q_invperm"}},
         "weight"}}},
      {"quanto",
       {{"._data", is_narrow, {{"._scale"}}, {{"._shift"}}, ""},
        {"._data._data", is_narrow, {{"._scale"}}, {{"._shift"}}, ""}}},
      {"torchao's older tensors",
       {{".float8_data", is_narrow, {{".scale"}}},
        {".int_data", is_narrow, {{".scale"}}, {{".zero_point"}}},
        {".packed_weight", is_narrow, {{".scale_and_zero"}}}}},
      {"ModelOpt's stacked experts",
       {{"", is_narrow, {{"_weight_scale"}}, {{"_weight_scale_2"}, {"_input_scale"}}}}},
      {"ONNX", {{"_quantized", is_narrow, {{"_scale"}}, {{"_zero_point"}}}}},
      {"scaled FP4 or FP6", usual_namings(is_fp4_or_fp6)},
      {"scaled integers", usual_namings(is_integer),
       "which is decoded only beside a config.json that declares compressed-tensors or ModelOpt"},
      {kUnknownScheme, {}, "whose quant_method in config.json is none that this version knows"},
  };
}

}  // namespace loadstone::schemes
