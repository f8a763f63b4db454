#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <span>

#include "loadstone/tensor_info.h"

namespace loadstone::engine {

/// The dtype of most of the values in the tensors that `counts`.
template <class Predicate>
std::optional<DType> main_dtype(std::span<const TensorInfo> tensors, Predicate counts) {
  std::map<DType, std::int64_t> values;
  for (const TensorInfo& tensor : tensors) {
    if (counts(tensor)) values[tensor.dtype] += element_count(tensor.shape);
  }
  if (values.empty()) return std::nullopt;
  return std::ranges::max_element(values, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

/// Of the floating-point tensors that are no part of a quantised weight.
inline std::optional<DType> main_float_dtype(std::span<const TensorInfo> tensors) {
  return main_dtype(tensors, [](const TensorInfo& tensor) {
    return dtype_info(tensor.dtype).kind == DTypeKind::Float && tensor.quantization.empty();
  });
}

inline std::optional<DType> main_dtype(std::span<const TensorInfo> tensors) {
  return main_dtype(tensors, [](const TensorInfo& /*any*/) { return true; });
}

}  // namespace loadstone::engine
