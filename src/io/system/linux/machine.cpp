// Memory and processors, on Linux.

#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "io/system/linux/control_groups.h"
#include "io/system/system.h"

namespace loadstone::io::system {

bool wipe_on_fork(std::span<std::byte> pages) noexcept {
  return madvise(pages.data(), pages.size(), MADV_WIPEONFORK) == 0;
}

bool keep_on_fork(std::span<std::byte> pages) noexcept {
  return madvise(pages.data(), pages.size(), MADV_KEEPONFORK) == 0;
}

// Memory goes back to the system 2 MiB at a time. With pages of 16 or 64 KiB, as on some Arm
// machines, a huge page has 32 or 512 MiB, and one small tensor would hold all of it.
void prefer_huge_pages(std::span<std::byte> pages) noexcept {
  if (page_size() == 4096) madvise(pages.data(), pages.size(), MADV_HUGEPAGE);
}

void prefer_numa_node(std::span<std::byte> pages, int node) noexcept {
  constexpr int kPreferred = 1;  // MPOL_PREFERRED, whose header belongs to libnuma.
  constexpr int kMostNodes = 63;
  if (node >= kMostNodes) return;
  const std::uint64_t nodes = std::uint64_t{1} << node;
  // A container may forbid the call, which costs only speed.
  syscall(SYS_mbind, pages.data(), pages.size(), kPreferred, &nodes, kMostNodes + 1, 0);
}

unsigned usable_cpus() {
  static const std::optional<unsigned> quota = cpu_quota_under("/");
  cpu_set_t allowed;
  const unsigned cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                            ? CPU_COUNT(&allowed)
                            : std::max(1U, std::thread::hardware_concurrency());
  return std::min(cpus, quota.value_or(cpus));
}

std::optional<std::uint64_t> available_memory() { return available_memory_under("/"); }

std::optional<std::uint64_t> address_space_left() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  std::uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return limit.rlim_cur - std::min<std::uint64_t>(pages * page_size(), limit.rlim_cur);
}

}  // namespace loadstone::io::system
