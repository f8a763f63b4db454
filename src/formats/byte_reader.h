#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/arithmetic.h"
#include "formats/budget.h"
#include "loadstone/io.h"

namespace loadstone::formats {

/// Reads a stretch of a source from start to end, through a buffer. What it skips is not read.
/// Going past the end throws, before anything is reserved.
class ByteReader {
 public:
  /// `what` names the stretch in messages: `the header`.
  ByteReader(const Source& source, std::uint64_t begin, std::uint64_t end, std::string_view what);

  const Source& source() const noexcept { return source_; }
  std::uint64_t position() const noexcept { return position_; }
  std::uint64_t remaining() const noexcept { return end_ - position_; }

  /// Valid until the next call.
  std::string_view bytes(std::uint64_t size) {
    if (position_ > buffer_end_ || size > buffer_end_ - position_) refill(size);
    const char* first = buffer_.data() + (buffer_.size() - (buffer_end_ - position_));
    position_ += size;
    return {first, size};
  }

  template <class Number>
  Number number(std::endian order = std::endian::little) {
    std::array<char, sizeof(Number)> stored{};
    bytes(sizeof(Number)).copy(stored.data(), sizeof(Number));
    if (order != std::endian::native) std::ranges::reverse(stored);
    return std::bit_cast<Number>(stored);
  }

  void skip(std::uint64_t size);
  /// Throws unless `count` items of `each` bytes remain.
  void require(std::uint64_t count, std::uint64_t each = 1) const;

 private:
  void refill(std::uint64_t size);

  const Source& source_;
  std::string_view what_;
  std::uint64_t position_;
  std::uint64_t end_;
  std::string buffer_;
  std::uint64_t buffer_end_;
};

/// The bytes of a number as a little-endian format stores them.
template <class Number>
void append_number(std::string& bytes, Number number) {
  bytes.append(std::bit_cast<std::array<char, sizeof(Number)>>(number).data(), sizeof(Number));
}

}  // namespace loadstone::formats
