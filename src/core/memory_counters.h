#pragma once

#include <cstdint>

namespace loadstone {

enum class MemoryKind : std::uint8_t { Owned, Mapped };

/// Counts `bytes` in `memory()` for as long as it lives.
class CountedBytes {
 public:
  CountedBytes(MemoryKind kind, std::uint64_t bytes) noexcept;
  CountedBytes(const CountedBytes&) = delete;
  CountedBytes& operator=(const CountedBytes&) = delete;
  ~CountedBytes();

 private:
  MemoryKind kind_;
  std::uint64_t bytes_;
};

}  // namespace loadstone
