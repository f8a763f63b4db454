#include "ops/values/decoding.h"

#include "schemes/scaled_weight.h"

namespace loadstone::ops {

Checkpoint with_scales_applied(const Checkpoint& stored) {
  const auto stays_as_stored = [&](const TensorInfo& info) {
    try {
      return !stored.scaling(info.name);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::Cancelled) throw;
      return true;
    }
  };
  return stored.dequantize({.keep = stays_as_stored});
}

std::string_view scheme_of_values(const Checkpoint& view, const TensorInfo& info) {
  std::string_view scheme = info.quantization;
  if (!scheme.empty() || info.location) return scheme;
  const engine::Catalog& catalog = engine::Catalog::of(view);
  for_each_step(catalog.step(catalog.index_of(info.name)), [&](const engine::StepPtr& step) {
    if (const auto* weight = schemes::ScaledWeight::of(step)) scheme = weight->scheme().name;
  });
  return scheme;
}

}  // namespace loadstone::ops
