#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <span>
#include <vector>

#include "core/align.h"
#include "loadstone/io.h"

namespace loadstone::remote {

/// Turns small reads that follow one another, as a parser's and zlib's do, into few requests. It
/// fetches nothing extra for a read that stands alone, and otherwise half as much again as the run.
class ReadAhead {
 public:
  static constexpr std::size_t kLargestRead = 256 * kKiB;

  using Fetch = std::function<void(std::uint64_t offset, std::span<std::byte> out)>;

  /// Call it before the file goes.
  void forget(const Source& file);
  void read(const Source& file, std::uint64_t offset, std::span<std::byte> out, const Fetch& fetch);

 private:
  struct Run {
    const Source* file = nullptr;
    std::uint64_t length = 0;
    std::uint64_t end = 0;          ///< Of what has been fetched.
    std::vector<std::byte> last{};  ///< The bytes before `end`.
  };

  std::mutex mutex_;
  std::list<Run> runs_;  // The latest first. One that is in use is not here.
};

}  // namespace loadstone::remote
