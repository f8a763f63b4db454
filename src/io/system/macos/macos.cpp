// What macOS does in a way of its own.

#include <fcntl.h>
#include <mach/mach.h>
#include <sys/mount.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "io/system/posix/posix.h"

namespace loadstone::io::system {

bool bypass_page_cache(int descriptor) { return fcntl(descriptor, F_NOCACHE, 1) != -1; }

void expect_sequential_reads(int descriptor) { fcntl(descriptor, F_RDAHEAD, 1); }

bool reserve(Handle file, std::uint64_t size) {
  fstore_t room{F_ALLOCATEALL, F_PEOFPOSMODE, 0, static_cast<off_t>(size), 0};
  return fcntl(descriptor_of(file), F_PREALLOCATE, &room) != -1 ||
         (errno != ENOSPC && errno != EDQUOT && errno != EFBIG);
}

// fsync leaves the bytes in the drive's own cache. It is all that a network file system may offer.
bool sync(Handle file) {
  if (uninterrupted([&] { return fcntl(descriptor_of(file), F_FULLFSYNC); }) != -1) return true;
  const bool is_unknown = errno == ENOTSUP || errno == ENOTTY || errno == EINVAL;
  return is_unknown && fsync(descriptor_of(file)) == 0;
}

bool is_on_local_file_system(const Path& folder) {
  struct statfs status{};
  return statfs(folder.c_str(), &status) == 0 && (status.f_flags & MNT_LOCAL) != 0;
}

// macOS cannot give a child zeros, so direct reads go through a buffer.
bool wipe_on_fork(std::span<std::byte> /*pages*/) noexcept { return false; }

bool keep_on_fork(std::span<std::byte> /*pages*/) noexcept { return true; }

unsigned usable_cpus() { return std::max(1U, std::thread::hardware_concurrency()); }

// The system compresses or swaps other programs' memory to make room, and its swap grows on demand.
// So a process can take all but what is wired down, as Linux counts its free swap too.
std::optional<std::uint64_t> available_memory() {
  static const mach_port_t host = mach_host_self();
  vm_statistics64_data_t pages{};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  if (host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count) !=
      KERN_SUCCESS) {
    return std::nullopt;
  }
  return (std::uint64_t{pages.free_count} + pages.inactive_count + pages.active_count) *
         vm_kernel_page_size;
}

}  // namespace loadstone::io::system
