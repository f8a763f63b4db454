#pragma once

#include <fmt/format.h>

#include <string>

#include "loadstone/dtype.h"

// The one place that knows which dtypes the commands can read as bytes, but not as numbers.

namespace loadstone::cli {

inline bool is_decoded(DType dtype) { return dtype_info(dtype).kind != DTypeKind::Quantized; }

inline std::string not_decoded_text(DType dtype) {
  return fmt::format("this version does not decode {}", to_string(dtype));
}

}  // namespace loadstone::cli
