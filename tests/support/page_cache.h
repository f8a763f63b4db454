#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <filesystem>

#include "io/descriptor.h"
#include "support/syscall_faults.h"
#include "support/watch.h"

namespace loadstone::test {

inline bool is_direct_read(const Syscall& call) {
  return call.name == "pread" && (fcntl(call.fd, F_GETFL) & O_DIRECT) != 0;
}

inline bool can_read_directly(const std::filesystem::path& path) {
  return bool(io::Descriptor::open(path, O_RDONLY | O_DIRECT));
}

inline std::int64_t cached_bytes(const std::filesystem::path& path) {
  const std::size_t size = std::filesystem::file_size(path);
  const auto file = io::Descriptor::open(path, O_RDONLY);
  void* pages = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  const std::int64_t cached = resident_bytes(static_cast<std::byte*>(pages), size);
  munmap(pages, size);
  return cached;
}

/// Whether the file, from `offset` on, left the page cache.
inline bool evict(const std::filesystem::path& path, std::int64_t offset = 0) {
  const auto file = io::Descriptor::open(path, O_RDONLY);
  fdatasync(file.get());
  posix_fadvise(file.get(), offset, 0, POSIX_FADV_DONTNEED);
  return cached_bytes(path) <= offset;
}

}  // namespace loadstone::test
