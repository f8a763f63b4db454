#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "loadstone/device.h"
#include "loadstone/export.h"

namespace loadstone {

/// Bytes on a device, kept alive by a shared owner. Copies share the bytes.
class Buffer {
 public:
  Buffer() = default;

  /// With no `owner` the bytes are borrowed, and must outlive every copy. Loadstone writes to
  /// them only where they are passed as a destination (`Checkpoint::load_into`).
  Buffer(const void* data, std::size_t size, std::shared_ptr<const void> owner = nullptr,
         Device device = {})
      : data_(static_cast<std::byte*>(const_cast<void*>(data))),
        size_(size),
        owner_(std::move(owner)),
        device_(device) {}

  Buffer(const Buffer&) = default;
  Buffer& operator=(const Buffer&) = default;
  /// Leaves `other` empty, rather than pointing at bytes that it no longer keeps alive.
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    data_ = std::exchange(other.data_, nullptr);
    size_ = std::exchange(other.size_, 0);
    owner_ = std::move(other.owner_);
    device_ = other.device_;
    return *this;
  }
  ~Buffer() = default;

  std::byte* data() const noexcept { return data_; }
  std::size_t size() const noexcept { return size_; }
  const std::shared_ptr<const void>& owner() const noexcept { return owner_; }
  Device device() const noexcept { return device_; }

 private:
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
  std::shared_ptr<const void> owner_;
  Device device_;
};

/// Bytes of the tensors that Loadstone made, in the whole process.
struct MemoryStats {
  std::uint64_t active = 0;  ///< In memory of their own, on any device.
  std::uint64_t mapped = 0;  ///< Mapped from files.
  std::uint64_t peak = 0;    ///< The most that `active` has been since `reset_peak`.

  bool operator==(const MemoryStats&) const = default;
};

LOADSTONE_API MemoryStats memory() noexcept;

/// Lowers `peak` to `active`.
LOADSTONE_API void reset_peak() noexcept;

}  // namespace loadstone
