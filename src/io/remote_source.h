#pragma once

#include <cstdint>
#include <span>
#include <stop_token>
#include <utility>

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

/// While it lives, a stop request ends this thread's waits for a server. `Source::read` has no
/// such argument, and may be reached through other sources.
class StopScope {
 public:
  explicit StopScope(std::stop_token stop) : outer_(std::exchange(slot(), std::move(stop))) {}
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;
  ~StopScope() { slot() = std::move(outer_); }

  static const std::stop_token& current() { return slot(); }

 private:
  static std::stop_token& slot() {
    thread_local std::stop_token token;
    return token;
  }

  std::stop_token outer_;
};

}  // namespace loadstone::io
