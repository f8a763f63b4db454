#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <span>

#include "loadstone/metadata.h"
#include "loadstone/tensor_info.h"

namespace loadstone::engine {

/// The key under which a GGUF model names the dtype, or the mix, of most of its weights.
inline constexpr const char* kGgufFileType = "general.file_type";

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

/// Names the dtype of a GGUF model that is mostly unquantised. A mix of blocks keeps its name.
inline void set_plain_file_type(Metadata& metadata, std::span<const TensorInfo> tensors) {
  const std::optional<DType> dtype = main_dtype(tensors);
  if (dtype == DType::F32) metadata[kGgufFileType] = std::uint32_t{0};
  if (dtype == DType::F16) metadata[kGgufFileType] = std::uint32_t{1};
  if (dtype == DType::BF16) metadata[kGgufFileType] = std::uint32_t{32};
}

}  // namespace loadstone::engine
