// The rule, and the figures behind it, are in docs/performance.md.

#include "io/disk_gauge.h"

#include <algorithm>

#include "core/align.h"

namespace loadstone::io {
namespace {

constexpr std::uint64_t kLeastEvidenceBytes = 8 * kMiB;
/// A throttled disk lets this much or so through at once.
constexpr std::uint64_t kTrialBytes = 64 * kMiB;
/// The first reads through the cache cost several times what later ones do, which must not make a
/// slower disk than this look fast.
constexpr double kLeastBytesANanosecond = 1;
/// Reads through the cache fall behind the disk well before every core is busy.
constexpr double kMostBusyShare = 1.0 / 3;
/// A file's cache has one lock, so that more cores do not fill it faster.
constexpr unsigned kMostFillingCpus = 6;

}  // namespace

DiskGauge::DiskGauge(unsigned cpus)
    : most_busy_cpus_(kMostBusyShare * std::min(cpus, kMostFillingCpus)) {}

bool DiskGauge::is_settled() const noexcept { return cached_bytes_ + direct_bytes_ >= kTrialBytes; }

void DiskGauge::record(const Sample& sample) noexcept {
  std::int64_t not_begun = kNotBegun;
  start_ns_.compare_exchange_strong(not_begun, sample.start.wall.count());
  (sample.was_direct ? direct_bytes_ : cached_bytes_) += sample.bytes;
  if (!sample.was_direct) cached_cpu_ns_ += (sample.end.cpu - sample.start.cpu).count();

  const std::uint64_t cached = cached_bytes_;
  const std::uint64_t all = cached + direct_bytes_;
  if (cached < kLeastEvidenceBytes) return;
  // What all the bytes so far would have cost, had they come through the cache.
  const double cpu_ns =
      static_cast<double>(cached_cpu_ns_) * static_cast<double>(all) / static_cast<double>(cached);
  const auto elapsed_ns = static_cast<double>(sample.end.wall.count() - start_ns_);
  if (cpu_ns > most_busy_cpus_ * elapsed_ns &&
      static_cast<double>(all) > kLeastBytesANanosecond * elapsed_ns) {
    route_ = DiskRoute::Direct;
  } else {
    route_ = is_settled() ? DiskRoute::Cache : DiskRoute::Trial;
  }
}

}  // namespace loadstone::io
