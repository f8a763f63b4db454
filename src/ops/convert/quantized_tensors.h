#pragma once

#include "loadstone/tensor_info.h"

// The two ways in which a tensor can be quantised. GGUF holds only the second, and the other
// formats only the first.

namespace loadstone::ops {

/// Whether this is a weight with scales beside it, as in MLX and FP8, or one of those scales.
inline bool has_scales(const TensorInfo& info) { return !info.quantization.empty(); }

/// Whether the dtype is one of ggml's blocks, which hold their own scales.
inline bool is_in_blocks(const TensorInfo& info) {
  return info.dtype != DType::Unknown && dtype_info(info.dtype).kind == DTypeKind::Quantized;
}

}  // namespace loadstone::ops
