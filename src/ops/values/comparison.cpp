#include "ops/values/comparison.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <span>

#include "loadstone/values.h"
#include "ops/values/numbers.h"

namespace loadstone::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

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

template <class A, class B>
void compare_spans(std::span<const A> as, std::span<const B> bs, Tolerance tolerance,
                   Comparison& out) {
  Comparison result = out;  // A local copy stays in registers.
  for (std::size_t i = 0; i < as.size(); ++i) {
    const double apart = distance_between(as[i], bs[i]);
    if (apart == 0 || (is_nan(as[i]) && is_nan(bs[i]))) continue;
    const bool finite = is_finite(as[i]) && is_finite(bs[i]);
    const double distance = finite ? apart : kInfinity;
    const double scale = finite ? distance_between(bs[i], 0.0) : 1;
    result.max_absolute = std::max(result.max_absolute, distance);
    result.max_relative = std::max(result.max_relative, distance / scale);
    if (distance <= tolerance.atol + tolerance.rtol * scale) continue;
    if (result.different++ == 0) result.first = result.compared + i;
  }
  out = result;
}

}  // namespace

void Comparison::add(const Tensor& a, const Tensor& b, Tolerance tolerance) {
  if (a.dtype() != b.dtype() || std::memcmp(a.data(), b.data(), a.bytes()) != 0) {
    visit_values(a, [&](auto as) {
      visit_values(b, [&](auto bs) { compare_spans(as, bs, tolerance, *this); });
    });
  }
  compared += a.elements();
}

}  // namespace loadstone::ops
