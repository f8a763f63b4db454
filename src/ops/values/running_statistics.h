#pragma once

#include <cstdint>
#include <span>

#include "loadstone/tensor.h"
#include "loadstone/values.h"

namespace loadstone::ops {

/// Counts the NaN and Inf of one tensor, piece by piece.
struct NonFiniteCounter {
  std::uint64_t nan = 0;
  std::uint64_t inf = 0;

  void add(const Tensor& piece);
};

/// Gathers the `Statistics` of one tensor, piece by piece.
class RunningStatistics {
 public:
  void add(const Tensor& piece);
  Statistics result() const;

 private:
  template <class T>
  void add_numbers(std::span<const T> numbers);
  void merge(std::uint64_t count, long double mean, long double squares);

  NonFiniteCounter non_finite_;
  std::uint64_t count_ = 0;  ///< Of the finite values.
  Statistics::Number min_;
  Statistics::Number max_;
  long double mean_ = 0;
  long double squares_ = 0;  ///< The sum of squared distances from the mean.
};

}  // namespace loadstone::ops
