#pragma once

#include <cstdint>
#include <span>

#include "loadstone/io.h"

namespace loadstone::io {

/// How many requests are worth having in flight.
inline constexpr unsigned kConnections = 32;

struct ByteRange {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  std::uint64_t end() const noexcept { return offset + size; }
};

/// A source for which each read is a round trip.
class RemoteSource : public Source {
 public:
  /// Null for any other source.
  static const RemoteSource* of(const Source& source) {
    return dynamic_cast<const RemoteSource*>(&source);
  }

  /// Says that these small ranges will be read, so that their round trips can overlap.
  virtual void expect(std::span<const ByteRange> ranges) const = 0;
};

}  // namespace loadstone::io
