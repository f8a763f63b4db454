#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <utility>

namespace loadstone::io {

/// Owns a file descriptor, or none.
class Descriptor {
 public:
  Descriptor() = default;
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  /// Close-on-exec. A new file gets mode 0666 less the umask. On failure holds none; see `errno`.
  static Descriptor open(const std::filesystem::path& path, int flags);

  int get() const noexcept { return fd_; }
  explicit operator bool() const noexcept { return fd_ >= 0; }
  /// Both throw, naming `place`.
  void write(std::string_view place, std::uint64_t offset, std::span<const std::byte> bytes) const;
  void sync(std::string_view place) const;
  /// False if the system reports an error, as network file systems do for late writes.
  bool close() noexcept;

 private:
  int fd_ = -1;
};

/// Throws `place: cannot action: <the system's words for errno>`.
[[noreturn]] void fail_system(std::string_view place, std::string_view action, int system_code);

}  // namespace loadstone::io
