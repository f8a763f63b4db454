#include "ops/values/histogram.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "loadstone/values.h"
#include "ops/values/numbers.h"

namespace loadstone::ops {

void Histogram::add(std::span<const double> values) {
  double limit = std::ldexp(1.0, exponent_);
  double scale = std::ldexp(1.0, kHalfBits - exponent_);
  for (const double value : values) {
    if (!(std::abs(value) < limit)) [[unlikely]] {
      if (!std::isfinite(value)) continue;
      widen_to(std::ilogb(value) + 1);
      limit = std::ldexp(1.0, exponent_);
      scale = std::ldexp(1.0, kHalfBits - exponent_);
    }
    ++counts_[std::min(static_cast<int>(value * scale + kHalf), 2 * kHalf - 1)];
  }
}

void Histogram::add(Histogram other) {
  widen_to(other.exponent_);
  other.widen_to(exponent_);
  for (std::size_t bin = 0; bin < counts_.size(); ++bin) counts_[bin] += other.counts_[bin];
}

void Histogram::widen_to(int exponent) {
  if (exponent <= exponent_) return;
  const int shift = std::min(exponent - std::exchange(exponent_, exponent), kHalfBits);
  // Counts move towards the middle, so the bins that are nearer to it must move first.
  for (int step = 1; step < kHalf; ++step) {
    counts_[kHalf + (step >> shift)] += std::exchange(counts_[kHalf + step], 0);
    counts_[kHalf - 1 - (step >> shift)] += std::exchange(counts_[kHalf - 1 - step], 0);
  }
}

Bins Histogram::in_common_bins(std::vector<Histogram> histograms, std::size_t most) {
  Histogram all;
  for (const Histogram& each : histograms) all.add(each);
  std::size_t begin = 0;
  std::size_t end = all.counts_.size();
  while (begin < end && all.counts_[begin] == 0) ++begin;
  while (begin < end && all.counts_[end - 1] == 0) --end;
  const std::size_t joined = std::max<std::size_t>((end - begin + most - 1) / most, 1);

  const double width = std::ldexp(1.0, all.exponent_ - kHalfBits);
  Bins bins{(static_cast<double>(begin) - kHalf) * width, static_cast<double>(joined) * width};
  for (Histogram& each : histograms) {
    each.widen_to(all.exponent_);
    std::vector<std::uint64_t>& counts =
        bins.counts.emplace_back((end - begin + joined - 1) / joined);
    for (std::size_t bin = begin; bin < end; ++bin)
      counts[(bin - begin) / joined] += each.counts_[bin];
  }
  return bins;
}

void read_real_numbers(const Tensor& piece, std::vector<double>& numbers) {
  visit_values(piece, [&](auto values) {
    numbers.resize(values.size());
    std::ranges::transform(values, numbers.begin(),
                           [](auto value) { return static_cast<double>(to_real(value)); });
  });
}

}  // namespace loadstone::ops
