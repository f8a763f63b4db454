#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "io/system/system.h"

namespace loadstone::io {

/// Owns a range of private, writable virtual memory, or none.
class Pages {
 public:
  Pages() = default;
  Pages(Pages&& other) noexcept { *this = std::move(other); }
  Pages& operator=(Pages&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    std::swap(is_released_in_parts_, other.is_released_in_parts_);
    return *this;
  }
  ~Pages();

  /// Zeros, in huge pages as far as the size allows. Throws `OutOfMemory`.
  static Pages allocate(std::size_t size);
  /// Zeros that may outsize the memory, since few of them will be written.
  static Pages zeros(std::size_t size);
  /// As `allocate` and then `wipe_on_fork`, for a buffer.
  static Pages allocate_for_device(std::size_t size);
  /// Copy-on-write pages of a file, from a multiple of `system::mapping_granularity()`. None if it
  /// cannot be mapped.
  static Pages map(system::Handle file, std::uint64_t offset, std::size_t size);

  /// Makes the pages fit for direct reads: a `fork` cannot move them from under a read in flight.
  /// A forked child sees zeros there. False if the system cannot do that.
  bool wipe_on_fork() const noexcept { return system::wipe_on_fork(bytes_); }
  /// Undoes `wipe_on_fork`, once no read is in flight. Throws `OutOfMemory`.
  static void keep_on_fork(std::span<std::byte> bytes);

  /// From now on the caller gives back each page by `system::release_pages`, before this dies.
  void release_in_parts() noexcept { is_released_in_parts_ = true; }

  /// Asks that the pages lie on this node if it has room. Call it before they are touched.
  void prefer_numa_node(int node) const noexcept { system::prefer_numa_node(bytes_, node); }

  std::byte* data() const noexcept { return bytes_.data(); }
  std::size_t size() const noexcept { return bytes_.size(); }

 private:
  explicit Pages(std::span<std::byte> bytes) : bytes_(bytes) {}

  std::span<std::byte> bytes_;
  bool is_released_in_parts_ = false;
};

/// Asks for huge pages in a block of the heap that is about to be filled, if it is large. With very
/// many tensors, page faults would take most of the time.
void prefer_huge_pages(const void* block, std::size_t size) noexcept;

template <class T>
void reserve_in_huge_pages(std::vector<T>& items, std::size_t count) {
  items.reserve(count);
  prefer_huge_pages(static_cast<const void*>(items.data()), count * sizeof(T));
}

}  // namespace loadstone::io
