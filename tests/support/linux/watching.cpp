#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "io/descriptor.h"
#include "support/system.h"

namespace loadstone::test {

using io::system::OpenFor;

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

std::int64_t resident_bytes(const std::byte* begin, std::size_t size) {
  const std::int64_t page = sysconf(_SC_PAGESIZE);
  std::int64_t resident = 0;
  for (const std::byte* at = begin - reinterpret_cast<std::uintptr_t>(begin) % page;
       at < begin + size; at += page) {
    unsigned char state = 0;
    // qemu passes the call to a host whose pages may be smaller, so it asks about one byte.
    if (mincore(const_cast<std::byte*>(at), 1, &state) == 0) resident += (state & 1) * page;
  }
  return resident;
}

bool is_direct_read(const Syscall& call) {
  return call.name == "pread" && (fcntl(call.fd, F_GETFL) & O_DIRECT) != 0;
}

bool opens_nameless_file(const Syscall& call) {
  return call.name == "open" && (call.flags & O_TMPFILE) == O_TMPFILE;
}

bool can_read_directly(const std::filesystem::path& path) {
  return bool(io::Descriptor(path, OpenFor::DirectReading));
}

std::int64_t cached_bytes(const std::filesystem::path& path) {
  const std::size_t size = std::filesystem::file_size(path);
  const io::Descriptor file(path, OpenFor::Reading);
  void* pages = mmap(nullptr, size, PROT_READ, MAP_SHARED, static_cast<int>(file.get()), 0);
  const std::int64_t cached = resident_bytes(static_cast<std::byte*>(pages), size);
  munmap(pages, size);
  return cached;
}

bool evict(const std::filesystem::path& path, std::int64_t offset) {
  require_linux_calls();
  const io::Descriptor file(path, OpenFor::Reading);
  fdatasync(static_cast<int>(file.get()));
  posix_fadvise(static_cast<int>(file.get()), offset, 0, POSIX_FADV_DONTNEED);
  return cached_bytes(path) <= offset;
}

}  // namespace loadstone::test
