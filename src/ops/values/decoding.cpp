#include "ops/values/decoding.h"

#include <fmt/format.h>

#include "loadstone/values.h"

namespace loadstone {

bool is_decoded(DType dtype) {
  if (dtype_info(dtype).kind != DTypeKind::Quantized) return true;
  try {
    Tensor::empty(dtype, {0}).cast(DType::F32);
    return true;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Cancelled) throw;
    return false;
  }
}

std::string ops::not_decoded_text(DType dtype) {
  return fmt::format("this version does not decode {}", to_string(dtype));
}

}  // namespace loadstone
