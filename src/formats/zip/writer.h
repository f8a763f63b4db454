#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "formats/zip/deflater.h"
#include "formats/zip/directory.h"
#include "loadstone/io.h"

namespace loadstone::formats::zip {

/// Writes members one after another. Stored ones begin at multiples of 64 bytes. The bytes depend
/// on neither the time, the threads nor the sizes of the writes.
class Writer {
 public:
  static constexpr std::size_t kLongestName = UINT16_MAX;

  Writer(Sink& sink, bool deflates, unsigned threads);

  /// The member ends when `write` has given it `size` bytes, which is not 0 if it is deflated.
  void begin_member(std::string name, std::uint64_t size);
  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void finish();

 private:
  /// A block that is being deflated, and the member that it opens, if it does.
  struct Pending {
    std::optional<Member> opens;
    std::future<Block> block;
    bool closes = false;
  };

  void write_stored(std::span<const std::byte> bytes);
  void write_oldest_pending();
  void open(Member member);
  void close();
  std::string local_header() const;
  void append(std::string_view bytes);

  Sink& sink_;
  const bool deflates_;
  const unsigned threads_;
  std::uint64_t position_ = 0;
  std::string directory_;
  std::uint64_t member_count_ = 0;
  Member current_;  // The one that the sink is getting, which lags behind the caller's if deflated.

  std::uint64_t awaited_ = 0;  // Of the caller's member.
  std::optional<Member> unopened_;
  std::string gathered_;
  std::deque<Pending> pending_;
};

}  // namespace loadstone::formats::zip
