#include "io/inflated.h"

#include <zlib.h>

#include <algorithm>
#include <mutex>
#include <new>
#include <vector>

#include "core/align.h"
#include "core/messages.h"
#include "io/checksum.h"

namespace loadstone::io {
namespace {

constexpr std::uint64_t kBufferBytes = 64 * kKiB;

/// A position in the stream. Between reads it holds zlib's window and nothing else.
class Cursor {
 public:
  explicit Cursor(const Deflated& deflated) : deflated_(deflated) {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  Cursor(const Cursor&) = delete;
  Cursor& operator=(const Cursor&) = delete;
  ~Cursor() { inflateEnd(&stream_); }

  std::uint64_t position() const noexcept { return position_; }

  void read(std::uint64_t offset, std::span<std::byte> out) {
    std::vector<std::byte> input;
    stream_.avail_in = 0;
    std::vector<std::byte> skipped(std::min<std::uint64_t>(offset - position_, kBufferBytes));
    while (position_ < offset) {
      fill(std::span(skipped).first(std::min<std::uint64_t>(offset - position_, skipped.size())),
           input);
    }
    // In pieces, so that the CRC finds them in the cache.
    for (std::size_t done = 0; done < out.size(); done += 4 * kBufferBytes) {
      fill(out.subspan(done, std::min<std::uint64_t>(out.size() - done, 4 * kBufferBytes)), input);
    }
    consumed_ -= stream_.avail_in;
  }

  void check_crc() const {
    if (crc_ != deflated_.crc) fail_checksum(deflated_.place, crc_, deflated_.crc);
  }

 private:
  void fill(std::span<std::byte> out, std::vector<std::byte>& input) {
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = static_cast<uInt>(out.size());
    while (stream_.avail_out != 0) {
      if (stream_.avail_in == 0 && consumed_ < deflated_.stored_size) {
        const std::uint64_t wanted =
            std::min<std::uint64_t>(stream_.avail_out + kKiB, kBufferBytes);
        input.resize(std::min(deflated_.stored_size - consumed_, wanted));
        deflated_.source->read(deflated_.offset + consumed_, input);
        consumed_ += input.size();
        stream_.next_in = reinterpret_cast<Bytef*>(input.data());
        stream_.avail_in = static_cast<uInt>(input.size());
      }
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_MEM_ERROR) throw std::bad_alloc();
      if (status != Z_OK && (status != Z_STREAM_END || stream_.avail_out != 0)) {
        fail(ErrorCode::Malformed, "{}: damaged: it does not inflate to its {} bytes ({})",
             deflated_.place, grouped(deflated_.size),
             stream_.msg != nullptr ? stream_.msg : "it ends early");
      }
    }
    crc_ = crc32(crc_, out);
    position_ += out.size();
  }

  const Deflated& deflated_;
  z_stream stream_{};
  std::uint64_t consumed_ = 0;
  std::uint64_t position_ = 0;
  std::uint32_t crc_ = 0;
};

class InflatedSource final : public Source {
 public:
  explicit InflatedSource(Deflated deflated) : deflated_(std::move(deflated)) {}

  std::string name() const override { return deflated_.place; }
  std::uint64_t size() const override { return deflated_.size; }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    std::unique_ptr<Cursor> cursor = take_cursor(offset);
    cursor->read(offset, out);
    if (cursor->position() == size()) return cursor->check_crc();
    const std::lock_guard lock(mutex_);
    if (idle_.size() == kMostIdle) idle_.erase(idle_.begin());
    idle_.push_back(std::move(cursor));
  }

 private:
  /// Several, so that deliveries that run at once do not keep starting each other over.
  static constexpr std::size_t kMostIdle = 4;

  std::unique_ptr<Cursor> take_cursor(std::uint64_t offset) const {
    const std::lock_guard lock(mutex_);
    // The distance wraps for a cursor that is past the offset.
    const auto nearest = std::ranges::min_element(
        idle_, {}, [&](const auto& cursor) { return offset - cursor->position(); });
    if (nearest == idle_.end() || (*nearest)->position() > offset) {
      return std::make_unique<Cursor>(deflated_);
    }
    std::unique_ptr<Cursor> cursor = std::move(*nearest);
    idle_.erase(nearest);
    return cursor;
  }

  Deflated deflated_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Cursor>> idle_;
};

}  // namespace

std::shared_ptr<const Source> inflated_source(Deflated deflated) {
  return std::make_shared<InflatedSource>(std::move(deflated));
}

}  // namespace loadstone::io
