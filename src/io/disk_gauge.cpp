// The rule, and the figures behind it, are in docs/performance.md.

#include "io/disk_gauge.h"

#include <algorithm>

#include "core/align.h"

namespace loadstone::io {
namespace {

/// A throttled disk lets a first few megabytes through at once.
constexpr std::uint64_t kLeastEvidenceBytes = 8 * kMiB;
constexpr std::uint64_t kTrialBytes = 64 * kMiB;
/// Reads through the cache fall behind the disk well before every core is busy.
constexpr double kMostBusyShare = 1.0 / 3;
/// A file's cache has one lock, so that more cores do not fill it faster.
constexpr unsigned kMostFillingCpus = 6;

std::int64_t nanoseconds_of(std::chrono::steady_clock::time_point time) {
  return std::chrono::nanoseconds(time.time_since_epoch()).count();
}

}  // namespace

DiskGauge::DiskGauge(unsigned cpus)
    : most_busy_cpus_(kMostBusyShare * std::min(cpus, kMostFillingCpus)) {}

void DiskGauge::record(const Sample& sample) noexcept {
  std::int64_t not_begun = kNotBegun;
  start_ns_.compare_exchange_strong(not_begun, nanoseconds_of(sample.start));
  (sample.was_direct ? direct_bytes_ : cached_bytes_) += sample.bytes;
  if (!sample.was_direct) cached_cpu_ns_ += sample.cpu_time.count();

  const std::uint64_t cached = cached_bytes_;
  const std::uint64_t all = cached + direct_bytes_;
  if (cached < kLeastEvidenceBytes) return;
  // What all the bytes so far would have cost, had they come through the cache.
  const double cpu_ns =
      static_cast<double>(cached_cpu_ns_) * static_cast<double>(all) / static_cast<double>(cached);
  const auto elapsed_ns = static_cast<double>(nanoseconds_of(sample.end) - start_ns_);
  if (cpu_ns > most_busy_cpus_ * elapsed_ns) {
    route_ = DiskRoute::Direct;
  } else {
    route_ = all < kTrialBytes ? DiskRoute::Trial : DiskRoute::Cache;
  }
}

}  // namespace loadstone::io
