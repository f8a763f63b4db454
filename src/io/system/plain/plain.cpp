// What Linux and macOS each do in a way of their own, from POSIX alone.

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "io/system/posix/posix.h"

namespace loadstone::io::system {

bool bypass_page_cache(int /*descriptor*/) {
  errno = ENOTSUP;
  return false;
}

void expect_sequential_reads(int /*descriptor*/) {}

// posix_fallocate may write the whole file once over.
bool reserve(Handle /*file*/, std::uint64_t /*size*/) { return true; }

bool sync(Handle file) { return fsync(descriptor_of(file)) == 0; }

bool is_on_local_file_system(const Path& /*folder*/) { return false; }

bool wipe_on_fork(std::span<std::byte> /*pages*/) noexcept { return false; }

bool keep_on_fork(std::span<std::byte> /*pages*/) noexcept { return true; }

unsigned usable_cpus() { return std::max(1U, std::thread::hardware_concurrency()); }

// No portable figure counts the page cache as free, so this is only an upper bound.
std::optional<std::uint64_t> available_memory() {
  return static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * page_size();
}

}  // namespace loadstone::io::system
