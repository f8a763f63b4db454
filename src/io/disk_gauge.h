#pragma once

#include <atomic>
#include <cstdint>

#include "io/system/system.h"

namespace loadstone::io {

/// How bytes that the page cache lacks come from the disk.
enum class DiskRoute : std::uint8_t {
  Trial,   ///< Through the cache, with no read-ahead, which a turn to `Direct` would waste.
  Cache,   ///< Through the cache.
  Direct,  ///< Around it.
};

/// Finds out during a load whether the disk or the processor is the limit. Filling the page cache
/// costs nothing while the disk is, and makes the next load fast. Any thread may call it.
class DiskGauge {
 public:
  explicit DiskGauge(unsigned cpus);

  DiskRoute route() const noexcept { return route_; }
  /// Whether it has seen enough for a route to last. Until then, reads should be short.
  bool is_settled() const noexcept;

  /// One read from the disk, and the work on its bytes.
  struct Sample {
    std::uint64_t bytes = 0;
    bool was_direct = false;
    system::ThreadTimes start{};
    system::ThreadTimes end{};
  };
  void record(const Sample& sample) noexcept;

 private:
  static constexpr std::int64_t kNotBegun = -1;

  double most_busy_cpus_;
  std::atomic<DiskRoute> route_ = DiskRoute::Trial;
  std::atomic<std::int64_t> start_ns_ = kNotBegun;
  std::atomic<std::uint64_t> direct_bytes_ = 0;
  std::atomic<std::uint64_t> cached_bytes_ = 0;
  std::atomic<std::int64_t> cached_cpu_ns_ = 0;
};

}  // namespace loadstone::io
