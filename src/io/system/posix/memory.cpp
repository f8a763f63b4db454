// Virtual memory, on any Unix system.

#include <sys/mman.h>
#include <unistd.h>

#include "core/align.h"
#include "io/system/posix/posix.h"

namespace loadstone::io::system {
namespace {

std::byte* map_private(std::size_t size, int flags, int descriptor, std::uint64_t offset) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | flags, descriptor,
                     static_cast<off_t>(offset));
  return pages == MAP_FAILED ? nullptr : static_cast<std::byte*>(pages);
}

}  // namespace

std::size_t page_size() {
  static const auto size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return size;
}

std::size_t mapping_granularity() { return page_size(); }

std::byte* allocate_pages(std::size_t size, bool is_sparse) {
  return map_private(size, MAP_ANONYMOUS | (is_sparse ? MAP_NORESERVE : 0), -1, 0);
}

// Without MAP_NORESERVE, a writable private mapping larger than RAM is refused.
std::byte* map_file(Handle file, std::uint64_t offset, std::size_t size) {
  return map_private(round_up(size, page_size()), MAP_NORESERVE, descriptor_of(file), offset);
}

void release_pages(std::span<std::byte> pages) noexcept {
  if (munmap(pages.data(), pages.size()) == 0) return;
  // A hole splits a mapping in two, which fails at the limit on their number.
  madvise(pages.data(), pages.size(), MADV_DONTNEED);
}

void end_allocation(std::byte* /*page*/) noexcept {}

}  // namespace loadstone::io::system
