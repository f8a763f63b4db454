#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <string>

namespace loadstone::io {

/// Goes on from the CRC-32 of the bytes before.
std::uint32_t crc32(std::uint32_t before, std::span<const std::byte> bytes) noexcept;

/// The CRC of two pieces, one after the other.
std::uint32_t joined_crc(std::uint32_t first, std::uint32_t second, std::uint64_t second_size);

[[noreturn]] void fail_checksum(const std::string& place, std::uint32_t found,
                                std::uint32_t expected);

/// Checks the CRC-32 of a stretch of a source, from pieces that any threads read in any order.
class Checksum {
 public:
  Checksum(std::string place, std::uint64_t offset, std::uint64_t size, std::uint32_t expected)
      : place_(std::move(place)), end_(offset + size), expected_(expected), gaps_{{end_, offset}} {}

  /// Throws if this or an earlier piece was the last to be seen, and the whole is damaged.
  void add(std::uint64_t offset, std::span<const std::byte> bytes);
  bool has_passed() const noexcept { return passed_; }

 private:
  const std::string place_;
  const std::uint64_t end_;
  const std::uint32_t expected_;
  std::atomic<bool> passed_ = false;

  std::mutex mutex_;
  std::map<std::uint64_t, std::uint64_t> gaps_;  // From the end of what is unseen to its start.
  std::size_t adding_ = 0;
  std::uint32_t sum_ = 0;
};

}  // namespace loadstone::io
