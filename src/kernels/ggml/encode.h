#pragma once

#include <cstddef>

#include "kernels/encoded.h"
#include "loadstone/dtype.h"

namespace loadstone::kernels::ggml {

/// From `count` F32 values to whole blocks. Neither pointer need be aligned. `importance` is null,
/// or says for each value how much its squared error counts: from 0 to 1, and only the ratios
/// within a block matter.
using Encoder = Encoded (*)(const std::byte* in, const float* importance, std::byte* out,
                            std::size_t count);

// Null for a dtype that is not encoded.

Encoder find_encoder(DType dtype);
Encoder find_reference_encoder(DType dtype);

}  // namespace loadstone::kernels::ggml
