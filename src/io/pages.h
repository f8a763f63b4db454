#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace loadstone::io {

/// Owns a range of private, writable virtual memory, or none.
class Pages {
 public:
  Pages() = default;
  Pages(Pages&& other) noexcept : bytes_(other.release()) {}
  Pages& operator=(Pages&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Pages() { unmap(bytes_); }

  /// Zeros, in huge pages as far as the size allows. Throws `OutOfMemory`.
  static Pages allocate(std::size_t size);
  /// Zeros that may outsize the memory, since few of them will be written.
  static Pages zeros(std::size_t size);
  /// As `allocate` and then `wipe_on_fork`, for a buffer.
  static Pages allocate_for_device(std::size_t size);
  /// Copy-on-write pages of a file, from a multiple of `page_size()`. None if it cannot be mapped.
  static Pages map(int fd, std::uint64_t offset, std::size_t size);

  /// Makes the pages fit for direct reads: a `fork` cannot move them from under a read in flight.
  /// A forked child sees zeros there. False if the system cannot do that.
  bool wipe_on_fork() const noexcept;
  /// Undoes `wipe_on_fork`, once no read is in flight. Throws `OutOfMemory`.
  static void keep_on_fork(std::span<std::byte> bytes);

  static std::size_t page_size();
  /// Gives back whole pages out of a range that was `release`d.
  static void unmap(std::span<std::byte> bytes) noexcept;

  /// Asks that the pages lie on this node if it has room. Call it before they are touched.
  void prefer_numa_node(int node) const noexcept;

  std::byte* data() const noexcept { return bytes_.data(); }
  std::size_t size() const noexcept { return bytes_.size(); }
  std::span<std::byte> release() noexcept { return std::exchange(bytes_, {}); }

 private:
  explicit Pages(std::span<std::byte> bytes) : bytes_(bytes) {}

  std::span<std::byte> bytes_;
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
