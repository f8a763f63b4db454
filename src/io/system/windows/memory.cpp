// Virtual memory, on Windows.

#include "io/system/windows/win32.h"

namespace loadstone::io::system {
namespace {

const SYSTEM_INFO& system_info() {
  static const SYSTEM_INFO info = [] {
    SYSTEM_INFO asked{};
    GetSystemInfo(&asked);
    return asked;
  }();
  return info;
}

MEMORY_BASIC_INFORMATION allocation_at(const std::byte* page) {
  MEMORY_BASIC_INFORMATION allocation{};
  VirtualQuery(page, &allocation, sizeof allocation);
  return allocation;
}

}  // namespace

std::size_t page_size() { return system_info().dwPageSize; }

std::size_t mapping_granularity() { return system_info().dwAllocationGranularity; }

// Windows promises no more memory than it has with its page file, so nothing is sparse.
std::byte* allocate_pages(std::size_t size, bool /*is_sparse*/) {
  return static_cast<std::byte*>(
      VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
}

std::byte* map_file(Handle file, std::uint64_t offset, std::size_t size) {
  const OwnedHandle section(
      CreateFileMappingW(to_win32(file), nullptr, PAGE_WRITECOPY, 0, 0, nullptr));
  if (!section) return nullptr;
  return static_cast<std::byte*>(MapViewOfFile(section.get(), FILE_MAP_COPY,
                                               static_cast<DWORD>(offset >> 32U),
                                               static_cast<DWORD>(offset), size));
}

// Part of a file's view cannot be unmapped. Unlocking pages that are not locked takes them out of
// the working set, which frees all but those that were written to.
void release_pages(std::span<std::byte> pages) noexcept {
  if (allocation_at(pages.data()).Type == MEM_PRIVATE) {
    VirtualFree(pages.data(), pages.size(), MEM_DECOMMIT);
  } else {
    VirtualUnlock(pages.data(), pages.size());
  }
}

void end_allocation(std::byte* page) noexcept {
  const MEMORY_BASIC_INFORMATION allocation = allocation_at(page);
  if (allocation.Type == MEM_PRIVATE) {
    VirtualFree(allocation.AllocationBase, 0, MEM_RELEASE);
  } else {
    UnmapViewOfFile(allocation.AllocationBase);
  }
}

// Windows has no fork.
bool wipe_on_fork(std::span<std::byte> /*pages*/) noexcept { return true; }

bool keep_on_fork(std::span<std::byte> /*pages*/) noexcept { return true; }

// This is what can still be committed: free memory, the page cache and the page file, within the
// limits of the process's job.
std::optional<std::uint64_t> available_memory() {
  MEMORYSTATUSEX memory{};
  memory.dwLength = sizeof memory;
  if (!GlobalMemoryStatusEx(&memory)) return std::nullopt;
  return memory.ullAvailPageFile;
}

}  // namespace loadstone::io::system
