#include "io/pages.h"

#include "core/align.h"
#include "core/messages.h"

namespace loadstone::io {
namespace {

std::span<std::byte> allocate_or_fail(std::size_t length, bool is_sparse, std::size_t wanted) {
  std::byte* pages = system::allocate_pages(length, is_sparse);
  if (pages == nullptr) {
    fail(ErrorCode::OutOfMemory, "the system refused {} bytes of memory", grouped(wanted));
  }
  return {pages, length};
}

}  // namespace

void prefer_huge_pages(const void* block, std::size_t size) noexcept {
  if (size < 2 * kHugePage) return;
  const auto address = reinterpret_cast<std::uintptr_t>(block);
  const std::size_t lead = round_up(address, kHugePage) - address;
  system::prefer_huge_pages({static_cast<std::byte*>(const_cast<void*>(block)) + lead,
                             round_down(size - lead, kHugePage)});
}

Pages::~Pages() {
  if (bytes_.empty()) return;
  if (!is_released_in_parts_) system::release_pages(bytes_);
  system::end_allocation(bytes_.data());
}

Pages Pages::allocate(std::size_t size) {
  const std::size_t length = round_up(size, system::page_size());
  const std::size_t slack = length >= kHugePage ? kHugePage : 0;
  const std::span all = allocate_or_fail(length + slack, false, size);
  if (slack == 0) return Pages(all);

  const auto address = reinterpret_cast<std::uintptr_t>(all.data());
  const std::size_t lead = round_up(address, kHugePage) - address;
  if (lead != 0) system::release_pages(all.first(lead));
  system::release_pages(all.subspan(lead + length));
  system::prefer_huge_pages(all.subspan(lead, length));
  return Pages(all.subspan(lead, length));
}

Pages Pages::zeros(std::size_t size) {
  return Pages(allocate_or_fail(round_up(size, system::page_size()), true, size));
}

Pages Pages::allocate_for_device(std::size_t size) {
  Pages pages = allocate(size);
  pages.wipe_on_fork();
  return pages;
}

void Pages::keep_on_fork(std::span<std::byte> bytes) {
  if (bytes.empty() || system::keep_on_fork(bytes)) return;
  fail(ErrorCode::OutOfMemory, "the process has too many memory mappings; raise vm.max_map_count");
}

Pages Pages::map(system::Handle file, std::uint64_t offset, std::size_t size) {
  std::byte* pages = system::map_file(file, offset, size);
  return pages == nullptr ? Pages() : Pages({pages, round_up(size, system::page_size())});
}

}  // namespace loadstone::io
