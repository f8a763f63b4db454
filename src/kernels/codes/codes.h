#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// The parts from which codecs are built for weights whose scales are tensors of their own. Values
// are F32, and no pointer to bytes need be aligned. Each `group` consecutive values share one
// scale. A group may have any size, and the last one may be cut short.

namespace loadstone::kernels::codes {

/// The number that each 4-bit code stands for.
using NibbleTable = std::array<float, 16>;

inline constexpr NibbleTable kFp4{0,     0.5,  1,  1.5,  2,  3,  4,  6,
                                  -0.0F, -0.5, -1, -1.5, -2, -3, -4, -6};

inline constexpr std::size_t kFp4ErrorGroup = 16;

/// Which half of a byte holds the earlier of its two codes.
enum class FirstNibble : std::uint8_t { Low, High };

struct Kernels {
  // From codes to numbers.

  /// `count` is a multiple of 32.
  void (*look_up_nibbles)(const NibbleTable& table, FirstNibble first, const std::byte* codes,
                          std::byte* values, std::size_t count);
  /// Of each 32-bit word, the four bits from bit `4 * place`.
  void (*extract_nibbles)(int place, const std::byte* words, std::byte* values, std::size_t count);

  // Arithmetic in place. Each operation is rounded by itself.

  void (*multiply)(std::size_t group, const float* scales, std::byte* values, std::size_t count);
  /// `(value - zero) * scale`.
  void (*shift_and_multiply)(std::size_t group, const float* zeros, const float* scales,
                             std::byte* values, std::size_t count);
  /// The same, with each value's group given by its index, which the caller has checked.
  void (*shift_and_multiply_by_index)(const std::int32_t* indices, const float* zeros,
                                      const float* scales, std::byte* values, std::size_t count);
  /// The quotients, with no magnitude above `limit`. NaN stays NaN.
  void (*divide)(std::size_t group, const float* scales, float limit, std::byte* values,
                 std::size_t count);

  // From numbers to codes.

  /// Raises each of `maxima` to the largest magnitude in its group. It is not finite afterwards if
  /// one of the values is not.
  void (*raise_maxima)(std::size_t group, const std::byte* values, float* maxima,
                       std::size_t count);
  /// For each group of `kFp4ErrorGroup` finite values, the sum of the squares of what is lost if
  /// they are FP4 codes times its scale.
  void (*find_fp4_errors)(const std::byte* values, const float* scales, float* errors,
                          std::size_t groups);
  /// These two take an even number of finite values. They round to the nearest code, and ties to
  /// even, with the low nibble first. An integer's code is 8 more than it.
  void (*pack_int4)(const std::byte* values, std::byte* codes, std::size_t count);
  void (*pack_fp4)(const std::byte* values, std::byte* codes, std::size_t count);
};

/// The fastest for this CPU, which equal the reference bit for bit. Cheap to call.
const Kernels& kernels();
const Kernels& reference_kernels();

}  // namespace loadstone::kernels::codes
