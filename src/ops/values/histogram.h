#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "loadstone/tensor.h"

namespace loadstone::ops {

/// The counts of one or more histograms in the same bins.
struct Bins {
  double low = 0;  ///< Where the first bin begins.
  double width = 0;
  std::vector<std::vector<std::uint64_t>> counts{};  ///< Of each histogram.
};

/// Counts finite values in one pass, although their range is not known beforehand. The bins span
/// from minus a power of two to that power, which grows as larger values come, by joining bins.
class Histogram {
 public:
  void add(std::span<const double> values);
  void add(Histogram other);

  /// In at most `most` bins, from the lowest value of any of them to the highest. There are no bins
  /// if all are empty.
  static Bins in_common_bins(std::vector<Histogram> histograms, std::size_t most);

 private:
  static constexpr int kHalfBits = 8;
  static constexpr int kHalf = 1 << kHalfBits;  // The bin that begins at 0.

  void widen_to(int exponent);

  int exponent_ = -1000;  // Every magnitude is below two to this power.
  std::array<std::uint64_t, 2 * kHalf> counts_{};
};

/// Replaces `numbers` by the values of a piece of any dtype. A complex one gives its magnitude.
void read_real_numbers(const Tensor& piece, std::vector<double>& numbers);

}  // namespace loadstone::ops
