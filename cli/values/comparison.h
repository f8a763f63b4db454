#pragma once

#include <cstdint>

#include "loadstone/tensor.h"

namespace loadstone::cli {

/// Two values agree if `|a - b| <= atol + rtol * |b|`, if both are NaN, or if both are the same
/// infinity. A NaN or Inf that is unmatched is infinitely far off.
struct Tolerance {
  double atol = 0;
  double rtol = 0;
};

/// How far two tensors of one shape and any dtypes are apart, gathered piece by piece.
struct Comparison {
  std::uint64_t compared = 0;
  std::uint64_t different = 0;  ///< Values that are beyond the tolerance.
  std::uint64_t first = 0;      ///< The row-major position of the first of those.
  double max_absolute = 0;      ///< Over all values.
  double max_relative = 0;

  void add(const Tensor& a, const Tensor& b, Tolerance tolerance);
  /// For pieces of one dtype. Every value of a block counts as different if any of its bytes is.
  void add_blocks(const Tensor& a, const Tensor& b);
};

}  // namespace loadstone::cli
