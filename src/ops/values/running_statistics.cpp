#include "ops/values/running_statistics.h"

#include <algorithm>
#include <cmath>
#include <variant>

#include "loadstone/values.h"
#include "ops/values/numbers.h"

namespace loadstone::ops {
namespace {

/// `(a - b) * scale`. Two doubles may be further apart than a double can say.
template <class Real>
double scaled_difference(Real a, Real b, double scale) {
  if constexpr (std::floating_point<Real>) {
    return a * scale - b * scale;
  } else {
    return difference(a, b) * scale;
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
          .mean = (total_ + lost_) / static_cast<double>(count_) / scale_,
          .stddev = std::sqrt(std::max(squares_, 0.0) / static_cast<double>(count_)) / scale_};
}

template <class T>
void RunningStatistics::add_numbers(std::span<const T> numbers) {
  using Real = decltype(to_real(T{}));

  count_non_finite(numbers, non_finite_);
  const auto first = std::ranges::find_if(numbers, is_finite<T>);
  if (first == numbers.end()) return;

  const Real origin = to_real(*first);
  if (count_ == 0) min_ = max_ = origin_ = origin;
  Real low = std::get<Real>(min_);
  Real high = std::get<Real>(max_);
  // Only the square of a double can overflow or vanish, so the other types need no scale.
  if constexpr (std::same_as<T, double>) {
    double largest = 0;
    for (const double value : numbers)
      largest = std::max(largest, is_finite(value) ? std::abs(value) : 0);
    make_room_for(largest);
  } else {
    scale_ = 1;
  }
  double sum = 0;
  double squares = 0;
  std::uint64_t count = 0;
  for (const T number : numbers) {
    if (!is_finite(number)) continue;
    const Real value = to_real(number);
    const double distance = scaled_difference(value, origin, scale_);
    low = std::min(low, value);
    high = std::max(high, value);
    sum += distance;
    squares += distance * distance;
    ++count;
    if constexpr (!std::same_as<T, float>) {
      const auto rounded = static_cast<double>(value);
      add_to_total(rounded * scale_);
      lost_ += difference(value, rounded);
    }
  }
  if constexpr (std::same_as<T, float>) add_to_total(origin * static_cast<double>(count) + sum);
  min_ = low;
  max_ = high;
  const double shift = sum / static_cast<double>(count);
  merge(count, scaled_difference(origin, std::get<Real>(origin_), scale_) + shift,
        squares - sum * shift);
}

void RunningStatistics::make_room_for(double magnitude) {
  if (magnitude * scale_ <= 2) return;
  const int shift = -std::min(std::ilogb(magnitude), 1000) - std::ilogb(scale_);
  scale_ = std::ldexp(scale_, shift);
  for (double* scaled : {&mean_, &total_, &lost_}) *scaled = std::ldexp(*scaled, shift);
  squares_ = std::ldexp(squares_, 2 * shift);
}

// This is Neumaier's summation.
void RunningStatistics::add_to_total(double value) {
  const double sum = total_ + value;
  lost_ += std::abs(total_) >= std::abs(value) ? (total_ - sum) + value : (value - sum) + total_;
  total_ = sum;
}

// This is the pairwise update of Chan, Golub and LeVeque.
void RunningStatistics::merge(std::uint64_t count, double mean, double squares) {
  const double gap = mean - mean_;
  const double share = static_cast<double>(count) / static_cast<double>(count_ + count);
  mean_ += gap * share;
  squares_ += squares + gap * gap * share * static_cast<double>(count_);
  count_ += count;
}

}  // namespace loadstone::ops
