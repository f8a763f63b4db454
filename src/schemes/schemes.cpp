#include <algorithm>

#include "core/messages.h"
#include "schemes/scheme.h"

namespace loadstone::schemes {

// Each of these is defined in the file of its name.
#define LOADSTONE_SCHEMES(X) \
  X(ggml)                    \
  X(mlx)                     \
  X(fp8)                     \
  X(gptq)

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
                      {"weight_scale_2"},
                      {"weight_global_scale"},
                      {"input_global_scale", Activations},
                      {"weight_zero_point"},
                      {"input_zero_point", Activations},
                      {"zero_point"},
                      {"weight_shape"},
                      {"weight_g_idx"},
                      {"activation_scale", Activations},
                      {"qscale_act", Activations}}},
          {.weight = "",
           .holds_codes = holds_codes,
           .telltales = {{"_scale", Scales}, {"_scale_inv", Scales}, {"_scales", Scales}}}};
}

void require_encoded(kernels::Encoded result) {
  if (result == kernels::Encoded::Done) return;
  fail(ErrorCode::ValueOutOfRange, "it holds {}, so it cannot be quantised; keep it as it is",
       result == kernels::Encoded::NotFinite ? "NaN or Inf" : "values too large for a scale");
}

}  // namespace loadstone::schemes
