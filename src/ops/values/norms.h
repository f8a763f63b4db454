#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

namespace loadstone::ops {

/// What the relative error and the cosine of two vectors, A and B, follow from. It holds norms and
/// not sums of squares, which F64 values could overflow.
struct Norms {
  double of_a = 0;
  double of_b = 0;
  double of_difference = 0;  ///< Infinite if one side has a NaN or an Inf that the other lacks.
  double alignment = 0;      ///< The dot product over `of_a * of_b`, or 0 if either is 0.

  /// Lengthens both vectors by those that `more` describes.
  void append(const Norms& more) {
    const double a = std::hypot(of_a, more.of_a);
    const double b = std::hypot(of_b, more.of_b);
    const auto share = [&](const Norms& part) {
      return part.alignment == 0 ? 0 : part.alignment * (part.of_a / a) * (part.of_b / b);
    };
    *this = {a, b, std::hypot(of_difference, more.of_difference), share(*this) + share(more)};
  }

  /// Infinite if A is all zeros and B is not.
  double relative_error() const {
    return of_difference == 0 || std::isinf(of_difference) ? of_difference : of_difference / of_a;
  }

  /// Equal vectors have 1. Otherwise one of zeros, or with a NaN or Inf, has no direction.
  std::optional<double> cosine() const {
    if (of_difference == 0) return 1;
    if (of_a == 0 || of_b == 0 || !std::isfinite(of_difference + alignment)) return std::nullopt;
    return std::clamp(alignment, -1.0, 1.0);
  }
};

}  // namespace loadstone::ops
