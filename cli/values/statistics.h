#pragma once

#include <cstdint>
#include <span>
#include <variant>

#include "loadstone/tensor.h"

namespace loadstone::cli {

struct NonFinite {
  std::uint64_t nan = 0;
  std::uint64_t inf = 0;

  void add(const Tensor& piece);
};

/// Of one tensor's stored values, gathered piece by piece. NaN and Inf are counted, and left out of
/// the other figures. Complex numbers count by their magnitude.
class Statistics {
 public:
  /// Keeps 64-bit integers exact.
  using Number = std::variant<double, std::int64_t, std::uint64_t>;

  void add(const Tensor& piece);

  const NonFinite& non_finite() const { return non_finite_; }
  /// If false, the figures below mean nothing.
  bool has_finite() const { return count_ > 0; }
  Number min() const { return min_; }
  Number max() const { return max_; }
  double mean() const { return static_cast<double>(mean_); }
  /// Of the population, as numpy's `std`.
  double deviation() const;

 private:
  template <class T>
  void add_numbers(std::span<const T> numbers);
  void merge(std::uint64_t count, long double mean, long double squares);

  NonFinite non_finite_;
  std::uint64_t count_ = 0;
  Number min_;
  Number max_;
  long double mean_ = 0;
  long double squares_ = 0;  ///< The sum of squared distances from the mean.
};

}  // namespace loadstone::cli
