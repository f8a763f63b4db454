#pragma once

#include <cstddef>
#include <cstdint>

// What the stand-in driver offers beyond NVIDIA's. Find these with `dlsym`.

extern "C" {

struct StandInCounts {
  std::uint64_t device_bytes;
  std::uint64_t pinned_bytes;
  std::uint64_t most_pinned_bytes;
  std::uint64_t handles;  ///< Streams and events.
  std::uint64_t copies;
  std::uint64_t faults;  ///< Broken rules. Each is printed.
};

/// Starts `most_pinned_bytes`, `copies` and `faults` afresh.
StandInCounts stand_in_take_counts();
/// Of the calls that can fail, this many succeed and the next does not. If negative, all succeed.
/// Returns whether the failure that was set before has happened.
bool stand_in_fail_after(std::int64_t calls);
/// Has it treat the caller's memory as a device's, or with a size of 0 no longer.
void stand_in_adopt(void* bytes, std::size_t size, int device);
}
