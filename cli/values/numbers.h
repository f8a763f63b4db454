#pragma once

#include <cmath>
#include <complex>
#include <concepts>
#include <cstdint>

#include "loadstone/tensor.h"

namespace loadstone::cli {

template <class T>
concept Complex = std::same_as<T, std::complex<typename T::value_type>>;

/// Calls `use` with a span of a contiguous tensor's stored values, in a C++ type that holds each
/// exactly: float, double, a 64-bit integer (also for booleans), or a complex number.
template <class Use>
void with_numbers(const Tensor& tensor, const Use& use) {
  const auto as = [&]<class T>(T /*type*/) {
    const Tensor wide = tensor.dtype() == dtype_of<T> ? tensor : tensor.cast(dtype_of<T>);
    use(wide.span<const T>());
  };
  if (tensor.dtype() == DType::F64) return as(double{});
  if (tensor.dtype() == DType::C64) return as(std::complex<float>{});
  if (tensor.dtype() == DType::C128) return as(std::complex<double>{});
  const DTypeKind kind = dtype_info(tensor.dtype()).kind;
  if (kind == DTypeKind::Signed) return as(std::int64_t{});
  if (kind == DTypeKind::Unsigned || kind == DTypeKind::Bool) return as(std::uint64_t{});
  return as(float{});
}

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

}  // namespace loadstone::cli
