#pragma once

#include <cstddef>
#include <cstdint>

// A libcuda.so.1 with two devices of 512 MiB, for machines without a GPU. It does queued work as
// late as CUDA's rules allow, its device addresses cannot be touched from the host, it rounds
// allocations as NVIDIA's driver does, and it counts each misuse as a fault.
//
// This header has what it offers beyond NVIDIA's functions. Find these with `dlsym`.

extern "C" {

struct StandInCounts {
  // What is held now.
  std::uint64_t device_bytes;  ///< With the rounding.
  std::uint64_t pinned_bytes;
  std::uint64_t streams;
  std::uint64_t events;

  // What has happened since the counts were last taken.
  std::uint64_t allocations;
  std::uint64_t pins;
  std::uint64_t copies;
  std::uint64_t link_bytes;      ///< In either direction.
  std::uint64_t pageable_bytes;  ///< Those of them whose host memory was not pinned.
  std::uint64_t link_gaps;       ///< Transfers but the first that found a link with a rate idle.
  std::uint64_t spins;           ///< Waits for unfinished work in which a real thread would spin.
  std::uint64_t context_waits;
  std::uint64_t faults;  ///< Broken rules. Each is printed.
};

/// How the machine differs from the usual one.
struct StandInMachine {
  double link_rate = 0;  ///< Bytes a second. If 0, a transfer takes no time.
  bool refuses_host_register = false;
  std::size_t free_bytes_hidden = 0;  ///< What `cuMemGetInfo` wrongly counts as used.
};

/// Gives the counts, and starts afresh those of what has happened.
StandInCounts stand_in_take_counts();
void stand_in_set_machine(StandInMachine machine);
/// Of the calls that can fail, this many succeed and the next does not. If negative, all succeed.
/// Returns whether the failure that was set before has happened.
bool stand_in_fail_after(std::int64_t calls);
/// Has it treat the caller's memory as a device's, or with a size of 0 no longer.
void stand_in_adopt(void* bytes, std::size_t size, int device);
}

/// This device shares the host's memory, and names NUMA node 0. The other does neither.
inline constexpr int kStandInIntegratedDevice = 1;
