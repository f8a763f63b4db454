#pragma once

#include <fmt/format.h>

#include <string>

#include "loadstone/dtype.h"
#include "loadstone/error.h"
#include "loadstone/tensor.h"

// The one place that knows which dtypes the commands can read as bytes, but not as numbers.

namespace loadstone::cli {

inline bool is_decoded(DType dtype) {
  if (dtype_info(dtype).kind != DTypeKind::Quantized) return true;
  try {
    Tensor::empty(dtype, {0}).cast(DType::F32);
    return true;
  } catch (const Error&) {
    return false;
  }
}

inline std::string not_decoded_text(DType dtype) {
  return fmt::format("this version does not decode {}", to_string(dtype));
}

}  // namespace loadstone::cli
