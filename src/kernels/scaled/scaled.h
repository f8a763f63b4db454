#pragma once

#include <cstddef>

#include "kernels/encoded.h"

// MLX's codecs. Values are F32. No pointer to bytes need be aligned. Each `group` consecutive
// values share one scale.

namespace loadstone::kernels::scaled {

inline constexpr std::size_t kLargestGroup = 128;
/// The least distance that MLX allows between two affine codes.
inline constexpr float kSmallestStep = 1e-7F;

/// MLX's affine codes: a little-endian stream of bits.
struct Affine {
  int bits;           ///< 2, 3, 4, 5, 6 or 8. The decoder takes 1 and 7 too.
  std::size_t group;  ///< 32, 64 or 128. The decoder takes any multiple of 32.
};

struct Kernels {
  /// `code * scale + bias`, for whole groups.
  void (*decode_affine)(Affine format, const std::byte* codes, const float* scales,
                        const float* biases, std::byte* values, std::size_t count);
  /// As MLX encodes, for whole groups. With null `codes`, it finds only the scales and biases.
  /// `TooLarge` speaks of F32: a caller that narrows the scales checks them itself.
  Encoded (*encode_affine)(Affine format, const std::byte* values, std::byte* codes, float* scales,
                           float* biases, std::size_t count);
  /// FP4 codes times their scales, for whole groups of 16 or 32.
  void (*decode_fp4)(std::size_t group, const std::byte* codes, const float* scales,
                     std::byte* values, std::size_t count);
};

/// The fastest for this CPU. Cheap to call.
const Kernels& kernels();
const Kernels& reference_kernels();

}  // namespace loadstone::kernels::scaled
