#include "io/pages.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/align.h"
#include "core/messages.h"

namespace loadstone::io {
namespace {

std::span<std::byte> map_anonymous(std::size_t length, int flags, std::size_t wanted) {
  void* raw =
      mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (raw == MAP_FAILED) {
    fail(ErrorCode::OutOfMemory, "the system refused {} bytes of memory", grouped(wanted));
  }
  return {static_cast<std::byte*>(raw), length};
}

void advise_huge([[maybe_unused]] std::byte* pages, [[maybe_unused]] std::size_t size) noexcept {
#ifdef MADV_HUGEPAGE
  madvise(pages, size, MADV_HUGEPAGE);
#endif
}

}  // namespace

void prefer_huge_pages(const void* block, std::size_t size) noexcept {
  if (size < 2 * kHugePage) return;
  const auto address = reinterpret_cast<std::uintptr_t>(block);
  const std::size_t lead = round_up(address, kHugePage) - address;
  advise_huge(static_cast<std::byte*>(const_cast<void*>(block)) + lead,
              round_down(size - lead, kHugePage));
}

std::size_t Pages::page_size() {
  static const auto size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return size;
}

Pages Pages::allocate(std::size_t size) {
  const std::size_t length = round_up(size, page_size());
  const std::size_t slack = length >= kHugePage ? kHugePage : 0;
  const std::span all = map_anonymous(length + slack, 0, size);
  if (slack == 0) return Pages(all);

  const auto address = reinterpret_cast<std::uintptr_t>(all.data());
  const std::size_t lead = round_up(address, kHugePage) - address;
  unmap(all.first(lead));
  unmap(all.subspan(lead + length));
  advise_huge(all.data() + lead, length);
  return Pages(all.subspan(lead, length));
}

Pages Pages::zeros(std::size_t size) {
  const std::size_t length = round_up(size, page_size());
  return Pages(map_anonymous(length, MAP_NORESERVE, size));
}

Pages Pages::allocate_for_device(std::size_t size) {
  Pages pages = allocate(size);
  pages.wipe_on_fork();
  return pages;
}

bool Pages::wipe_on_fork() const noexcept { return madvise(data(), size(), MADV_WIPEONFORK) == 0; }

void Pages::keep_on_fork(std::span<std::byte> bytes) {
  if (bytes.empty() || madvise(bytes.data(), bytes.size(), MADV_KEEPONFORK) == 0) return;
  fail(ErrorCode::OutOfMemory, "the process has too many memory mappings; raise vm.max_map_count");
}

Pages Pages::map(int fd, std::uint64_t offset, std::size_t size) {
  const std::size_t length = round_up(size, page_size());
  // Without MAP_NORESERVE, a writable private mapping larger than RAM is refused.
  void* raw = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd,
                   static_cast<off_t>(offset));
  return raw == MAP_FAILED ? Pages() : Pages({static_cast<std::byte*>(raw), length});
}

void Pages::prefer_numa_node([[maybe_unused]] int node) const noexcept {
#ifdef SYS_mbind
  constexpr int kPreferred = 1;  // MPOL_PREFERRED, whose header belongs to libnuma.
  constexpr int kMostNodes = 63;
  if (node >= kMostNodes) return;
  const std::uint64_t nodes = std::uint64_t{1} << node;
  // A container may forbid the call, which costs only speed.
  syscall(SYS_mbind, data(), size(), kPreferred, &nodes, kMostNodes + 1, 0);
#endif
}

void Pages::unmap(std::span<std::byte> bytes) noexcept {
  if (bytes.empty() || munmap(bytes.data(), bytes.size()) == 0) return;
  // A hole splits a mapping in two, which fails at the limit on their number.
  madvise(bytes.data(), bytes.size(), MADV_DONTNEED);
}

}  // namespace loadstone::io
