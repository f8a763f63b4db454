#pragma once

#include <algorithm>

#include "loadstone/checkpoint.h"
#include "schemes/scheme.h"

// The two ways in which a tensor can be quantised. GGUF holds only the second, and the other
// formats only the first.

namespace loadstone::ops {

using schemes::has_scales;

/// Whether the dtype is one of ggml's blocks, which hold their own scales.
inline bool is_in_blocks(const TensorInfo& info) {
  return info.dtype != DType::Unknown && dtype_info(info.dtype).kind == DTypeKind::Quantized;
}

/// Whether this is a weight of FP8 with scales beside it.
inline bool is_scaled_fp8(const TensorInfo& info) {
  return has_scales(info) && info.dtype != DType::Unknown &&
         schemes::is_fp8(dtype_info(info.dtype));
}

/// The dtype to which transformers and MLX decode a model's scaled weights: that of its largest
/// floating-point tensor that has no scales. Nothing if no weight has any.
inline std::optional<DType> compute_dtype(const Checkpoint& view) {
  if (std::ranges::none_of(view.infos(), has_scales)) return std::nullopt;
  const auto size_if_plain = [](const TensorInfo& info) -> std::uint64_t {
    const bool is_half = info.dtype == DType::F16 || info.dtype == DType::BF16;
    return (is_half || info.dtype == DType::F32) && !has_scales(info) ? info.bytes : 0;
  };
  const TensorInfo& largest = *std::ranges::max_element(view.infos(), {}, size_if_plain);
  return size_if_plain(largest) == 0 ? DType::F32 : largest.dtype;
}

}  // namespace loadstone::ops
