#pragma once

#include <cstddef>
#include <cstdint>

// How far apart two runs of F32 values are. The arithmetic is in F64, in which no square of theirs
// overflows. The order of the sums, and so their last bits, depend on the CPU.

namespace loadstone::kernels::distance {

/// `measure` takes a multiple of this many values.
inline constexpr std::size_t kGroup = 8;

/// If any value is NaN or Inf, so is one of the first two sums, and the rest have no meaning.
struct Sums {
  double squares_of_a = 0;
  double squares_of_b = 0;
  double squares_of_difference = 0;
  double products = 0;
  double max_absolute = 0;      ///< The greatest `|a - b|`.
  double max_relative = 0;      ///< The greatest `|a - b| / |b|`, of the values that differ.
  std::uint64_t different = 0;  ///< How many have `|a - b| > atol + rtol * |b|`.
};

Sums measure(const float* a, const float* b, std::size_t count, double atol, double rtol);

}  // namespace loadstone::kernels::distance
