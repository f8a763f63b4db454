#include "ops/values/running_statistics.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "loadstone/values.h"
#include "ops/values/numbers.h"

namespace loadstone::ops {
namespace {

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

template <class T>
void count_non_finite(std::span<const T> numbers, NonFiniteCounter& counts) {
  const auto odd = std::ranges::count_if(numbers, [](T value) { return !is_finite(value); });
  if (odd == 0) return;
  const auto nan = std::ranges::count_if(numbers, is_nan<T>);
  counts.nan += nan;
  counts.inf += odd - nan;
}

}  // namespace

void NonFiniteCounter::add(const Tensor& piece) {
  const DTypeKind kind = dtype_info(piece.dtype()).kind;
  if (kind == DTypeKind::Bool || kind == DTypeKind::Signed || kind == DTypeKind::Unsigned) return;
  visit_values(piece, [this](auto numbers) { count_non_finite(numbers, *this); });
}

void RunningStatistics::add(const Tensor& piece) {
  visit_values(piece, [this](auto numbers) { add_numbers(numbers); });
}

Statistics RunningStatistics::result() const {
  if (count_ == 0) return {.nan = non_finite_.nan, .inf = non_finite_.inf};
  return {.nan = non_finite_.nan,
          .inf = non_finite_.inf,
          .finite = count_,
          .min = min_,
          .max = max_,
          .mean = static_cast<double>(mean_),
          .deviation = static_cast<double>(std::sqrt(std::max(squares_, 0.0L) / count_))};
}

template <class T>
void RunningStatistics::add_numbers(std::span<const T> numbers) {
  // Squares of 64-bit values need more range, and their differences more digits, than a double's.
  using Sum = std::conditional_t<std::is_same_v<T, float>, double, long double>;
  using Real = decltype(to_real(T{}));

  count_non_finite(numbers, non_finite_);
  const auto first = std::ranges::find_if(numbers, is_finite<T>);
  if (first == numbers.end()) return;

  // Sums are taken around one of the values, so a large mean does not swamp a small spread.
  const Real origin = to_real(*first);
  Real low = count_ > 0 ? std::get<Real>(min_) : origin;
  Real high = count_ > 0 ? std::get<Real>(max_) : origin;
  Sum sum = 0;
  Sum squares = 0;
  std::uint64_t count = 0;
  for (const T number : numbers) {
    if (!is_finite(number)) continue;
    const Real value = to_real(number);
    const Sum distance = static_cast<Sum>(value) - static_cast<Sum>(origin);
    low = std::min(low, value);
    high = std::max(high, value);
    sum += distance;
    squares += distance * distance;
    ++count;
  }
  min_ = low;
  max_ = high;
  const long double shift = static_cast<long double>(sum) / count;
  merge(count, origin + shift, squares - sum * shift);
}

// This is the pairwise update of Chan, Golub and LeVeque.
void RunningStatistics::merge(std::uint64_t count, long double mean, long double squares) {
  const long double gap = mean - mean_;
  const long double share = static_cast<long double>(count) / (count_ + count);
  mean_ += gap * share;
  squares_ += squares + gap * gap * share * count_;
  count_ += count;
}

}  // namespace loadstone::ops
