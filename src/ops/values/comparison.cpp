#include "ops/values/comparison.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "kernels/distance/distance.h"
#include "kernels/low_rank/low_rank.h"
#include "loadstone/values.h"
#include "ops/values/numbers.h"

namespace loadstone::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// Beside a sum of this size, the squares that underflow are too small to count.
constexpr double kLeastExactSquares = 1e-280;

template <class T>
auto real_part(T value) {
  if constexpr (Complex<T>) {
    return value.real();
  } else {
    return value;
  }
}

template <class T>
double imaginary_part(T value) {
  if constexpr (Complex<T>) {
    return value.imag();
  } else {
    return 0;
  }
}

/// 0 for equal infinities too.
template <class A, class B>
double distance_between(A a, B b) {
  const auto along = [](auto x, auto y) {
    const double gap = difference(x, y);
    return std::isnan(gap) && static_cast<double>(x) == static_cast<double>(y) ? 0 : std::abs(gap);
  };
  const double real = along(real_part(a), real_part(b));
  if constexpr (Complex<A> || Complex<B>) {
    return std::hypot(real, along(imaginary_part(a), imaginary_part(b)));
  } else {
    return real;
  }
}

/// Finite values of both sides, of which a complex one takes two places, and their distances.
struct FiniteValues {
  std::vector<double> a;
  std::vector<double> b;
  std::vector<double> distances;
};

/// Divides the values by their greatest magnitude, so that no square overflows or vanishes, and
/// returns that magnitude.
double normalize_by_largest(std::vector<double>& values) {
  double largest = 0;
  for (const double value : values) largest = std::max(largest, std::abs(value));
  if (largest > 0 && largest < kInfinity) {
    for (double& value : values) value /= largest;
  }
  return largest;
}

Norms norms_of(FiniteValues values) {
  const auto dot = [](const std::vector<double>& x, const std::vector<double>& y) {
    return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
  };
  const double scale_of_a = normalize_by_largest(values.a);
  const double scale_of_b = normalize_by_largest(values.b);
  const double scale_of_distances = normalize_by_largest(values.distances);
  const double a = std::sqrt(dot(values.a, values.a));
  const double b = std::sqrt(dot(values.b, values.b));
  return {scale_of_a * a, scale_of_b * b,
          scale_of_distances * std::sqrt(dot(values.distances, values.distances)),
          a * b > 0 ? dot(values.a, values.b) / (a * b) : 0};
}

template <class A, class B>
void compare_one_by_one(std::span<const A> as, std::span<const B> bs, Tolerance tolerance,
                        Comparison& out) {
  Comparison result = out;  // A local copy stays in registers.
  FiniteValues values;
  for (auto* each : {&values.a, &values.b, &values.distances}) each->reserve(as.size());
  for (std::size_t i = 0; i < as.size(); ++i) {
    const bool finite = is_finite(as[i]) && is_finite(bs[i]);
    if (finite) {
      values.a.push_back(static_cast<double>(real_part(as[i])));
      values.b.push_back(static_cast<double>(real_part(bs[i])));
      if constexpr (Complex<A> || Complex<B>) {
        values.a.push_back(imaginary_part(as[i]));
        values.b.push_back(imaginary_part(bs[i]));
      }
    }
    const double apart = distance_between(as[i], bs[i]);
    if (apart == 0 || (is_nan(as[i]) && is_nan(bs[i]))) continue;
    const double distance = finite ? apart : kInfinity;
    const double scale = finite ? distance_between(bs[i], 0.0) : 1;
    values.distances.push_back(distance);
    result.max_absolute = std::max(result.max_absolute, distance);
    result.max_relative = std::max(result.max_relative, distance / scale);
    if (distance <= tolerance.atol + tolerance.rtol * scale) continue;
    if (result.different++ == 0) result.first = result.compared + i;
  }
  result.compared += as.size();
  result.norms.append(norms_of(std::move(values)));
  out = result;
}

template <class A, class B>
void compare_spans(std::span<const A> as, std::span<const B> bs, Tolerance tolerance,
                   Comparison& out) {
  compare_one_by_one(as, bs, tolerance, out);
}

/// Nearly all weights come here. The kernel handles no NaN or Inf, and does not say where the first
/// difference is, so a piece with either goes one by one.
void compare_spans(std::span<const float> as, std::span<const float> bs, Tolerance tolerance,
                   Comparison& out) {
  const std::size_t count = as.size() - as.size() % kernels::distance::kGroup;
  const kernels::distance::Sums sums =
      kernels::distance::measure(as.data(), bs.data(), count, tolerance.atol, tolerance.rtol);
  if (!std::isfinite(sums.squares_of_a + sums.squares_of_b) ||
      (sums.different > 0 && out.different == 0)) {
    return compare_one_by_one(as, bs, tolerance, out);
  }
  out.compared += count;
  out.different += sums.different;
  out.max_absolute = std::max(out.max_absolute, sums.max_absolute);
  out.max_relative = std::max(out.max_relative, sums.max_relative);
  const double a = std::sqrt(sums.squares_of_a);
  const double b = std::sqrt(sums.squares_of_b);
  out.norms.append(
      {a, b, std::sqrt(sums.squares_of_difference), a * b > 0 ? sums.products / (a * b) : 0});
  if (count < as.size()) compare_one_by_one(as.subspan(count), bs.subspan(count), tolerance, out);
}

/// The norm, or nothing if a value is not finite, or if the squares leave the range of a double.
/// Such values must be scaled first.
std::optional<double> quick_norm(const Tensor& piece) {
  double squares = kInfinity;
  visit_values(piece, [&]<class T>(std::span<const T> values) {
    if constexpr (std::same_as<T, float>) {
      squares =
          kernels::low_rank::kernels().sum_of_squares(std::as_bytes(values).data(), values.size());
    } else {
      squares = std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(), [](T value) {
        const auto real = static_cast<double>(real_part(value));
        return real * real + imaginary_part(value) * imaginary_part(value);
      });
      if (!std::integral<T> && squares < kLeastExactSquares) squares = kInfinity;
    }
  });
  return std::isfinite(squares) ? std::optional(std::sqrt(squares)) : std::nullopt;
}

}  // namespace

void Comparison::add(const Tensor& a, const Tensor& b, Tolerance tolerance) {
  // Equal values are read too, since their norm is a part of the relative error.
  if (a.data() == b.data() && a.dtype() == b.dtype()) {
    if (const std::optional<double> norm = quick_norm(a)) {
      compared += a.elements();
      return norms.append({*norm, *norm, 0, *norm > 0 ? 1.0 : 0.0});
    }
  }
  visit_values(a, [&](auto as) {
    visit_values(b, [&](auto bs) { compare_spans(as, bs, tolerance, *this); });
  });
}

}  // namespace loadstone::ops
