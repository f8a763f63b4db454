#pragma once

#include <cmath>
#include <complex>
#include <concepts>
#include <cstdint>

#include "loadstone/values.h"

// Arithmetic on the number types that `visit_values` gives.

namespace loadstone::ops {

using detail::visit_values;

template <class T>
concept Complex = std::same_as<T, std::complex<typename T::value_type>>;

/// A complex number is NaN if either part is.
template <class T>
bool is_nan(T value) {
  if constexpr (Complex<T>) {
    return std::isnan(value.real()) || std::isnan(value.imag());
  } else {
    return std::isnan(static_cast<double>(value));
  }
}

template <class T>
bool is_finite(T value) {
  if constexpr (Complex<T>) {
    return std::isfinite(value.real()) && std::isfinite(value.imag());
  } else {
    return std::isfinite(static_cast<double>(value));
  }
}

/// Gives the value, or a complex number's magnitude, as one of the types of `Statistics::Number`.
template <class T>
auto to_real(T value) {
  if constexpr (Complex<T>) {
    return std::abs(std::complex<double>(value));
  } else if constexpr (std::floating_point<T>) {
    return double{value};
  } else {
    return value;
  }
}

/// `a - b` of real numbers, which is 0 only if they are equal. No portable type holds both every
/// 64-bit integer and every double, so an integer is split into two doubles.
template <class A, class B>
double difference(A a, B b) {
  if constexpr (std::integral<A> || std::integral<B>) {
    const auto low = []<class T>(T value) {
      if constexpr (std::integral<T>) {
        return static_cast<T>(value % (T{1} << 32U));
      } else {
        return T{0};
      }
    };
    return (static_cast<double>(a - low(a)) - static_cast<double>(b - low(b))) +
           (static_cast<double>(low(a)) - static_cast<double>(low(b)));
  } else {
    return static_cast<double>(a) - static_cast<double>(b);
  }
}

}  // namespace loadstone::ops
