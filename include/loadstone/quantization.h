#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "loadstone/dtype.h"
#include "loadstone/selector.h"

namespace loadstone {

/// How a weight with scales beside it stands for its values. ggml's blocks hold their own scales,
/// and need only their dtype.
struct Scaling {
  /// The layout of the codes and their parts, such as `affine`, `fp8` or `awq`. docs/schemes.md
  /// describes each.
  std::string mode{};
  int bits = 0;
  Shape shape{};  ///< Of the values.
  /// For each axis, how many values share a scale. The last block may be cut short.
  Shape block{};

  // The names of the tensors that go with the weight.

  std::string scales{};
  std::string biases{};  ///< Empty unless the mode is `affine`.
  /// Zero points, a global scale, `g_idx`, the scales of activations, and the like.
  std::vector<std::string> others{};

  bool operator==(const Scaling&) const = default;
};

struct DequantizeOptions {
  DType dtype = DType::F32;
  Selector keep{};  ///< Weights that stay as they are.
  /// Of MLX's affine weights that have no config. Their shapes tell only bits times group size.
  std::int64_t group_size = 0;
};

/// Gives the matrices that a glob picks one of ggml's dtypes, such as `Q6_K` or `F16`.
struct TensorTypeRule {
  std::string glob{};
  std::string type{};
};

struct QuantizeOptions {
  Selector keep{};  ///< Weights that stay as they are.
  /// 32, 64 or 128. If 0, it is 64 for MLX and 128 for `w4a16`, the two that take it.
  std::int64_t group_size = 0;

  // For ggml's types.

  /// An importance matrix from llama-imatrix, in either of its formats: a path or a URL. It has
  /// llama.cpp's names, so it is for a GGUF model. It is read through and checked at once.
  std::optional<std::filesystem::path> imatrix{};
  /// Exceptions to the type. The first rule that matches a matrix wins.
  std::vector<TensorTypeRule> tensor_type{};
  /// In place of a type, which is then empty: the most bytes that all the tensors may take.
  std::optional<std::uint64_t> size{};
};

}  // namespace loadstone
