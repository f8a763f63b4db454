#include "formats/byte_reader.h"

#include "core/align.h"
#include "core/messages.h"
#include "core/stop.h"
#include "formats/validate.h"

namespace loadstone::formats {

ByteReader::ByteReader(const Source& source, std::uint64_t begin, std::uint64_t end,
                       std::string_view what)
    : source_(source), what_(what), position_(begin), end_(end), buffer_end_(begin) {
  if (std::max(begin, end) > source.size()) {
    fail_truncated(source, fmt::format("{} reaches to", what), std::max(begin, end));
  }
  end_ = std::max(begin, end);
}

void ByteReader::require(std::uint64_t count, std::uint64_t each) const {
  const std::uint64_t needed = saturated(count, each, position_);
  if (needed <= end_) return;
  constexpr std::uint64_t kImplausible = std::uint64_t{1} << 40U;
  if (end_ == source_.size() && needed < kImplausible) {
    fail(ErrorCode::Truncated,
         "{}: truncated or damaged: {} needs at least {} bytes, the file has {}; download it again",
         source_.name(), what_, grouped(needed), grouped(end_));
  }
  fail(ErrorCode::Malformed, "{}: damaged: at byte {}, {} claims {} bytes, and {} are left",
       source_.name(), grouped(position_), what_, grouped(needed - position_),
       grouped(remaining()));
}

void ByteReader::skip(std::uint64_t size) {
  require(size);
  position_ += size;
}

// It reads more at a time while the reads follow one another, and little after a skip.
void ByteReader::refill(std::uint64_t size) {
  require(size);
  check_stop();
  const std::uint64_t kept = buffer_end_ > position_ ? buffer_end_ - position_ : 0;
  const std::uint64_t ahead = buffer_end_ < position_ ? 0 : 2 * buffer_.size();
  const std::uint64_t length =
      std::min(std::max(size, std::clamp<std::uint64_t>(ahead, 4 * kKiB, 256 * kKiB)), remaining());
  buffer_.erase(0, buffer_.size() - kept);
  buffer_.resize(length);
  buffer_end_ = position_ + length;
  if (length == kept) return;
  source_.read(position_ + kept, std::as_writable_bytes(std::span(buffer_).subspan(kept)));
}

}  // namespace loadstone::formats
