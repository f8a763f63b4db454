#include "ops/values/decoding.h"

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

}  // namespace loadstone::ops
