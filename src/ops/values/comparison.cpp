#include "ops/values/comparison.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <span>
#include <type_traits>

#include "loadstone/values.h"
#include "ops/values/numbers.h"

namespace loadstone::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Gives a zero of a type that holds every A and every B exactly.
template <class A, class B>
auto common_zero() {
  if constexpr (std::integral<A> && std::integral<B>) {
    return __int128_t{};
  } else {
    using Real = std::conditional_t<std::integral<A> || std::integral<B>, long double, double>;
    return std::conditional_t<Complex<A> || Complex<B>, std::complex<Real>, Real>{};
  }
}

template <class T>
double magnitude(T value) {
  if constexpr (Complex<T>) {
    return static_cast<double>(std::abs(value));
  } else {
    return std::abs(static_cast<double>(value));
  }
}

template <class A, class B>
void compare_spans(std::span<const A> as, std::span<const B> bs, Tolerance tolerance,
                   Comparison& out) {
  using Common = decltype(common_zero<A, B>());
  Comparison result = out;  // A local copy stays in registers.
  for (std::size_t i = 0; i < as.size(); ++i) {
    const auto a = static_cast<Common>(as[i]);
    const auto b = static_cast<Common>(bs[i]);
    if (a == b || (is_nan(as[i]) && is_nan(bs[i]))) continue;
    const bool finite = is_finite(as[i]) && is_finite(bs[i]);
    const double distance = finite ? magnitude(a - b) : kInfinity;
    const double scale = finite ? magnitude(b) : 1;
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
