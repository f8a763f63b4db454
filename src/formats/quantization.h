#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "loadstone/tensor_info.h"

namespace loadstone::formats {

// The schemes that are decoded.
inline constexpr std::string_view kMlx = "MLX";
inline constexpr std::string_view kScaledFp8 = "scaled FP8";

/// Whether it is in ggml's blocks, or a part of a weight with scales.
inline bool is_quantized(const TensorInfo& info) {
  return !info.quantization.empty() || dtype_info(info.dtype).kind == DTypeKind::Quantized;
}

/// What a tensor means to the weight that it stands beside.
enum class Role : std::uint8_t {
  Scales,
  Biases,
  GlobalScale,
  Activations,  ///< It describes the layer's input or output, and not the weight.
  Other,
};

struct ScaledGroup {
  struct Part {
    Role role;
    TensorInfo* info;
  };

  std::string_view scheme;
  TensorInfo* weight;
  std::vector<Part> parts;

  /// Sets `quantization` on the weight and its parts. A mark stays through later views, so that
  /// filtering or renaming the scales away cannot make the weight look plain.
  void mark() const;
};

/// Each weight that has scales beside it. `find` gives the tensor of a name, or null.
std::vector<ScaledGroup> find_scaled_groups(
    std::span<TensorInfo> tensors, const std::function<TensorInfo*(std::string_view)>& find);

}  // namespace loadstone::formats
