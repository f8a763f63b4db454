#pragma once

#include <cstdint>
#include <vector>

#include "io/file.h"

namespace loadstone::io {

/// Which parts of a file the page cache lacked at one moment, judged by one page of each part.
class Residency {
 public:
  /// Of the bytes from `begin` up to `end`, which is further on.
  Residency(const File& file, std::uint64_t begin, std::uint64_t end);

  /// False where the system does not say. No part then counts as absent.
  bool is_known() const noexcept { return !absent_.empty(); }
  bool is_absent(std::uint64_t offset) const noexcept;
  /// Asks again, of this very page. It may lie among absent ones, or another load may have read it.
  bool is_cached_now(system::Handle file, std::uint64_t offset) const {
    return is_cached_(file, offset) == true;
  }
  /// From 0 to 1.
  double absent_share() const noexcept;

 private:
  std::uint64_t begin_;
  std::uint64_t part_bytes_;
  std::vector<bool> absent_;
  system::CacheProbe is_cached_ = nullptr;
};

}  // namespace loadstone::io
