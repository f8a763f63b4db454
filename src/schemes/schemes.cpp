#include <algorithm>

#include "core/messages.h"
#include "schemes/scheme.h"

namespace loadstone::schemes {

// Each of these is defined in the file of its name.
#define LOADSTONE_SCHEMES(X) \
  X(ggml)                    \
  X(mlx)                     \
  X(fp8)                     \
  X(gptq)                    \
  X(awq)                     \
  X(compressed_tensors)      \
  X(modelopt)                \
  X(bitsandbytes)            \
  X(mxfp4)                   \
  X(torchao)                 \
  X(comfy)

#define LOADSTONE_DECLARE_SCHEME(name) Scheme name##_scheme();
LOADSTONE_SCHEMES(LOADSTONE_DECLARE_SCHEME)
std::vector<Scheme> undecoded_schemes();

std::span<const Scheme> all_schemes() {
  static const std::vector<Scheme> table = [] {
#define LOADSTONE_LIST_SCHEME(name) name##_scheme(),
    std::vector<Scheme> all{LOADSTONE_SCHEMES(LOADSTONE_LIST_SCHEME)};
    std::ranges::move(undecoded_schemes(), std::back_inserter(all));
    return all;
  }();
  return table;
}

const Scheme* find_scheme(std::string_view name) {
  const auto found = std::ranges::find(all_schemes(), name, &Scheme::name);
  return found == all_schemes().end() ? nullptr : &*found;
}

std::vector<Naming> usual_namings(bool (*holds_codes)(const DTypeInfo&)) {
  using enum PartRole;
  return {{.weight = "weight",
           .holds_codes = holds_codes,
           .telltales = {{"weight_scale", Scales},
                         {"weight_scale_inv", Scales},
                         {"scale_weight", Scales},
                         {"scale", Scales},
                         {"scales", Scales},
                         {"weight.scale", Scales},
                         {"qscale_weight", Scales}},
           .others = {{"input_scale", Activations},
                      {"scale_input", Activations},
                      {"output_scale", Activations},
                      {"input_scale_ub", Activations},
                      {"weight_scale_2", GlobalScale},
                      {"weight_global_scale", GlobalScale},
                      {"input_global_scale", Activations},
                      {"weight_zero_point", ZeroPoints},
                      {"input_zero_point", Activations},
                      {"output_zero_point", Activations},
                      {"zero_point"},
                      {"weight_shape", Descriptor},
                      {"comfy_quant", Descriptor},
                      {"weight_g_idx", GroupIndices},
                      {"weight_codebook"},
                      {"pre_quant_scale", InputFactors},
                      {"svdquant_lora_a"},
                      {"svdquant_lora_b"},
                      {"activation_scale", Activations},
                      {"qscale_act", Activations}}},
          {.weight = "",
           .holds_codes = holds_codes,
           .telltales = {{"_scale", Scales}, {"_scale_inv", Scales}, {"_scales", Scales}}}};
}

Naming declared_naming(bool (*holds_codes)(const DTypeInfo&)) {
  Naming naming = usual_namings(holds_codes).front();
  naming.telltales = {{"weight_scale", PartRole::Scales}};
  naming.needs_declaration = true;
  return naming;
}

std::string decoded_name(const Scheme& scheme, const std::string& name) {
  for (const Naming& naming : scheme.namings) {
    if (!naming.decoded || !name.ends_with(naming.weight)) continue;
    std::string decoded =
        name.substr(0, name.size() - naming.weight.size()).append(*naming.decoded);
    const std::size_t last_part = decoded.rfind('.') + 1;
    if (std::string_view(decoded).substr(last_part).starts_with(naming.lead))
      decoded.erase(last_part, naming.lead.size());
    return decoded;
  }
  return name;
}

std::string decoded_name(const TensorInfo& info) {
  const Scheme* scheme = info.quantization.empty() ? nullptr : find_scheme(info.quantization);
  return scheme == nullptr ? info.name : decoded_name(*scheme, info.name);
}

std::vector<std::string> stored_names(const std::string& decoded) {
  std::vector<std::string> names;
  for (const Scheme& scheme : all_schemes()) {
    for (const Naming& naming : scheme.namings) {
      if (!naming.decoded || !decoded.ends_with(*naming.decoded)) continue;
      std::string name = decoded;
      name.insert(name.rfind('.') + 1, naming.lead);
      name.replace(name.size() - naming.decoded->size(), naming.decoded->size(), naming.weight);
      if (std::ranges::count(names, name) == 0) names.push_back(std::move(name));
    }
  }
  return names;
}

void require_encoded(kernels::Encoded result) {
  if (result == kernels::Encoded::Done) return;
  fail(ErrorCode::ValueOutOfRange, "it holds {}, so it cannot be quantised; keep it as it is",
       result == kernels::Encoded::NotFinite ? "NaN or Inf" : "values too large for a scale");
}

}  // namespace loadstone::schemes
