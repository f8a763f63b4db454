#include "formats/quantization.h"

#include <algorithm>
#include <string>
#include <vector>

namespace loadstone::formats {
namespace {

bool is_fp8(const TensorInfo& weight) {
  const DTypeInfo& type = dtype_info(weight.dtype);
  return type.kind == DTypeKind::Float && type.block_elements == 1 && type.block_bytes == 1;
}
bool is_packed_float(const TensorInfo& weight) {
  return dtype_info(weight.dtype).block_elements > 1;
}
bool is_integer(const TensorInfo& weight) {
  const DTypeKind kind = dtype_info(weight.dtype).kind;
  return kind == DTypeKind::Signed || kind == DTypeKind::Unsigned;
}
bool is_narrow(const TensorInfo& weight) {
  return is_fp8(weight) || is_packed_float(weight) || is_integer(weight);
}
bool is_u32(const TensorInfo& weight) { return weight.dtype == DType::U32; }

using Suffixes = std::vector<std::string_view>;

/// How a scheme names its tensors: each is one stem and a suffix.
struct Scheme {
  std::string_view name;
  std::string_view weight;
  bool (*is_weight)(const TensorInfo&);
  Suffixes scales;  ///< One of these must be there.
  Suffixes others;
};

/// The first that fits a weight names it.
const std::vector<Scheme>& schemes() {
  static const Suffixes scales{"weight_scale", "weight_scale_inv", "scale_weight", "scale",
                               "scales",       "weight.scale",     "qscale_weight"};
  static const Suffixes others{"input_scale",       "scale_input",         "output_scale",
                               "weight_scale_2",    "weight_global_scale", "input_global_scale",
                               "weight_zero_point", "input_zero_point",    "zero_point",
                               "weight_shape",      "weight_g_idx",        "activation_scale",
                               "qscale_act"};
  static const Suffixes own_scales{"_scale", "_scale_inv", "_scales"};
  static const std::vector<Scheme> table{
      {kMlx, "weight", is_u32, {"scales"}, {"biases", "global_scale"}},
      {"GPTQ", "qweight", is_integer, {"g_idx"}, {"scales", "qzeros"}},
      {"AWQ or GPTQ", "qweight", is_integer, {"scales"}, {"qzeros"}},
      {"bitsandbytes", "weight", is_integer, {"SCB"}, {"weight_format"}},
      // Its 4-bit weights may be stored under any dtype, a floating-point one too.
      {"bitsandbytes",
       "",
       [](const TensorInfo&) { return true; },
       {".absmax"},
       {".quant_map", ".nested_absmax", ".nested_quant_map", ".quant_state.bitsandbytes__nf4",
        ".quant_state.bitsandbytes__fp4"}},
      {"HQQ", "W_q", is_integer, {"scale"}, {"zero"}},
      {"EXL2", "q_weight", is_integer, {"q_scale"}, {"q_scale_max", "q_groups", "q_invperm"}},
      {"quanto", "._data", is_narrow, {"._scale"}, {"._shift"}},
      {"quanto", "._data._data", is_narrow, {"._scale"}, {"._shift"}},
      {"ONNX", "_quantized", is_narrow, {"_scale"}, {"_zero_point"}},
      {"MXFP4", "blocks", is_integer, {"scales"}, {}},
      {"compressed-tensors", "weight_packed", is_narrow, {"weight_scale"}, others},
      {kScaledFp8, "weight", is_fp8, scales, others},
      {kScaledFp8, "", is_fp8, own_scales, {}},
      {"scaled FP4 or FP6", "weight", is_packed_float, scales, others},
      {"scaled FP4 or FP6", "", is_packed_float, own_scales, {}},
      {"scaled integers", "weight", is_integer, scales, others},
      {"scaled integers", "", is_integer, own_scales, {}},
  };
  return table;
}

Role role_of_other(std::string_view suffix) {
  if (suffix == "biases") return Role::Biases;
  if (suffix == "global_scale") return Role::GlobalScale;
  const auto has = [&](std::string_view word) {
    return suffix.find(word) != std::string_view::npos;
  };
  return has("input") || has("output") || has("act") ? Role::Activations : Role::Other;
}

}  // namespace

void ScaledGroup::mark() const {
  weight->quantization = scheme;
  for (const Part& part : parts) part.info->quantization = scheme;
}

std::vector<ScaledGroup> find_scaled_groups(
    std::span<TensorInfo> tensors, const std::function<TensorInfo*(std::string_view)>& find) {
  // Most checkpoints have no scales, and are done without a lookup for each tensor.
  const bool has_scales = std::ranges::any_of(tensors, [](const TensorInfo& tensor) {
    const std::string_view name = tensor.name;
    return name.find("scale") != std::string_view::npos || name.ends_with(".absmax") ||
           name.ends_with("SCB");
  });
  std::vector<ScaledGroup> groups;
  if (!has_scales) return groups;

  std::string name;
  for (TensorInfo& weight : tensors) {
    for (const Scheme& scheme : schemes()) {
      if (!weight.name.ends_with(scheme.weight) || !scheme.is_weight(weight)) continue;
      ScaledGroup group{scheme.name, &weight, {}};
      const auto add = [&](std::string_view suffix, Role role) {
        name.assign(weight.name, 0, weight.name.size() - scheme.weight.size()) += suffix;
        if (TensorInfo* part = find(name)) group.parts.push_back({role, part});
      };
      for (const std::string_view suffix : scheme.scales) add(suffix, Role::Scales);
      if (group.parts.empty()) continue;
      for (const std::string_view suffix : scheme.others) add(suffix, role_of_other(suffix));
      groups.push_back(std::move(group));
      break;
    }
  }
  return groups;
}

}  // namespace loadstone::formats
