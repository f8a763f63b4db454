#pragma once

#include <cmath>
#include <complex>
#include <concepts>

// Tests of the number types that `visit_values` gives.

namespace loadstone::ops {

template <class T>
concept Complex = std::same_as<T, std::complex<typename T::value_type>>;

/// A complex number is NaN if either part is.
template <class T>
bool is_nan(T value) {
  if constexpr (Complex<T>) {
    return std::isnan(value.real()) || std::isnan(value.imag());
  } else {
    return std::isnan(value);
  }
}

template <class T>
bool is_finite(T value) {
  if constexpr (Complex<T>) {
    return std::isfinite(value.real()) && std::isfinite(value.imag());
  } else {
    return std::isfinite(value);
  }
}

}  // namespace loadstone::ops
