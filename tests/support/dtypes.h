#pragma once

#include <span>

#include "loadstone/dtype.h"

namespace loadstone::test {

/// Those before ggml's blocks in the table.
inline std::span<const DTypeInfo> plain_dtypes() {
  return dtypes().first(static_cast<std::size_t>(DType::F4));
}

}  // namespace loadstone::test
