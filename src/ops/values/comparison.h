#pragma once

#include <cstdint>

#include "loadstone/tensor.h"
#include "ops/values/norms.h"

namespace loadstone::ops {

/// Two values agree if `|a - b| <= atol + rtol * |b|`, if both are NaN, or if both are the same
/// infinity. A NaN or Inf that is unmatched is infinitely far off.
struct Tolerance {
  double atol = 0;
  double rtol = 0;
};

/// Measures, piece by piece, how far apart two tensors of one shape and of any dtypes are.
struct Comparison {
  std::uint64_t compared = 0;
  std::uint64_t different = 0;  ///< Values that are beyond the tolerance.
  std::uint64_t first = 0;      ///< The row-major position of the first of those.
  double max_absolute = 0;      ///< Over all values.
  double max_relative = 0;
  Norms norms{};  ///< They leave out a NaN or an Inf that both sides have.

  /// It is quickest for F32, and for two pieces that are the same memory.
  void add(const Tensor& a, const Tensor& b, Tolerance tolerance);
};

}  // namespace loadstone::ops
