#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "loadstone/io.h"
#include "support/system.h"

// Ways to see what the library reads and what it holds, other than by asking it.

namespace loadstone::test {

inline constexpr std::int64_t kMebibyte = 1 << 20;

/// A caller's own source, which counts what is asked of it.
class WatchedSource final : public Source {
 public:
  /// Zeros follow `bytes`, up to `size`.
  explicit WatchedSource(std::string bytes, std::uint64_t size = 0)
      : bytes_(std::move(bytes)), size_(std::max<std::uint64_t>(size, bytes_.size())) {}

  std::string name() const override { return "watched"; }
  std::uint64_t size() const override { return size_; }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    ASSERT_LE(offset + out.size(), size_);
    if (before_read) before_read(offset);
    ++reads;
    bytes_read += out.size();
    const std::string_view held =
        std::string_view(bytes_).substr(std::min<std::uint64_t>(offset, bytes_.size()), out.size());
    std::memcpy(out.data(), held.data(), held.size());
    std::memset(out.data() + held.size(), 0, out.size() - held.size());
  }

  std::function<void(std::uint64_t offset)> before_read;  ///< Called from any thread.
  mutable std::atomic<std::int64_t> reads = 0;
  mutable std::atomic<std::int64_t> bytes_read = 0;

 private:
  std::string bytes_;
  std::uint64_t size_;
};

}  // namespace loadstone::test
