#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "io/system/system.h"

namespace loadstone::io {

/// Owns an open file or a lock, or none.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(system::Handle handle) noexcept : handle_(handle) {}
  /// On failure it holds none; see `errno`.
  Descriptor(const Path& path, system::OpenFor purpose) : handle_(system::open(path, purpose)) {}
  Descriptor(Descriptor&& other) noexcept
      : handle_(std::exchange(other.handle_, system::kNoHandle)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Descriptor();

  system::Handle get() const noexcept { return handle_; }
  explicit operator bool() const noexcept { return handle_ != system::kNoHandle; }
  /// Both throw, naming `place`.
  void write(std::string_view place, std::uint64_t offset, std::span<const std::byte> bytes) const;
  void sync(std::string_view place) const;
  /// False if the system reports an error, as network file systems do for late writes.
  bool close() noexcept;

 private:
  system::Handle handle_ = system::kNoHandle;
};

/// Throws `place: cannot action: <the system's words for errno>`.
[[noreturn]] void fail_system(std::string_view place, std::string_view action, int system_code);

}  // namespace loadstone::io
