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
  void make_room_for(double magnitude);
  void add_to_total(double value);
  void merge(std::uint64_t count, double mean, double squares);

  NonFiniteCounter non_finite_;
  std::uint64_t count_ = 0;  ///< Of the finite values.
  Statistics::Number min_;
  Statistics::Number max_;
  /// The first finite value. Sums are taken around it, so a large mean does not swamp a small
  /// spread.
  Statistics::Number origin_;
  /// A power of two that brings every value near or below 1, where squares cannot overflow.
  double scale_ = 0x1p1000;
  /// The sum of the values times `scale_`, and what rounding has lost of it. Large values of either
  /// sign then leave the small ones in the mean.
  double total_ = 0;
  double lost_ = 0;
  double mean_ = 0;     ///< Less `origin_`, times `scale_`.
  double squares_ = 0;  ///< The sum of squared distances from the mean, each times `scale_`.
};

}  // namespace loadstone::ops
