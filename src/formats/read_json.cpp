#include "formats/read_json.h"

#include <algorithm>
#include <cstdint>

#include "core/align.h"
#include "core/messages.h"
#include "formats/within_memory.h"
#include "io/pages.h"

namespace loadstone::formats {
namespace {

/// Counts what a JSON text holds while it grows. Its faults are left to the parser.
class JsonCensus {
 public:
  explicit JsonCensus(std::string_view tensor_table) : tensor_table_(tensor_table) {}

  /// `text` begins with that of the call before.
  void extend(std::string_view text) {
    for (; position_ < text.size(); ++position_) {
      if (string_start_ != 0 && !finish_string(text)) return;
      const char letter = text[position_];
      if (letter == '"') {
        string_start_ = position_ + 1;
      } else if (letter == ',') {
        count_value();
      } else if (letter == '[' || letter == '{') {
        deepest_ = std::max(deepest_, ++depth_);
        count_value();
      } else if ((letter == ']' || letter == '}') && depth_ != 0) {
        --depth_;
      }
    }
  }

  void check(std::string_view file, const Limits& limits) const {
    constexpr std::uint64_t kBytesPerValue = 160;  // A map's node, with a key and a string in it.
    check_limit(file, "its nesting", deepest_, limits.nesting, "nesting");
    check_limit(file, "the number of tensors so far", tensors_, limits.tensors, "tensors");
    check_limit(file, "the memory for its values, in bytes,", values_ * kBytesPerValue,
                limits.metadata_bytes, "metadata_bytes");
  }

 private:
  void count_value() { ++(is_in_table_ && depth_ == 2 ? tensors_ : values_); }

  /// Moves past the closing quote. False if no letter follows one yet.
  bool finish_string(std::string_view text) {
    for (bool is_escaped = true; is_escaped; ++position_) {
      position_ = std::min(text.find('"', position_), text.size() - 1);
      if (position_ + 1 == text.size()) return false;
      is_escaped = (position_ - text.find_last_not_of('\\', position_ - 1)) % 2 == 0;
    }
    if (depth_ == 1 && !tensor_table_.empty()) {
      is_in_table_ = text.substr(string_start_, position_ - 1 - string_start_) == tensor_table_;
    }
    string_start_ = 0;
    return true;
  }

  std::string_view tensor_table_;
  std::size_t position_ = 0;
  std::size_t string_start_ = 0;  ///< 0 outside strings.
  bool is_in_table_ = false;
  std::uint64_t depth_ = 0;
  std::uint64_t deepest_ = 0;
  std::uint64_t values_ = 0;
  std::uint64_t tensors_ = 0;
};

}  // namespace

std::string read_json(const Source& source, const Limits& limits, std::string_view tensor_table) {
  constexpr std::uint64_t kHarmlessBytes = 4 * kMiB;
  constexpr std::uint64_t kPieceBytes = 16 * kMiB;
  const std::string file = source.name();
  const std::uint64_t size = source.size();
  check_limit(file, "its size in bytes", size, limits.metadata_bytes, "metadata_bytes");
  std::string text;
  within_memory(file, [&] { text.reserve(size); });
  io::prefer_huge_pages(text.data(), size);
  for (JsonCensus census(tensor_table); text.size() < size;) {
    const std::size_t start = text.size();
    text.resize(std::min(start + kPieceBytes, size));
    source.read(start, std::as_writable_bytes(std::span(text).subspan(start)));
    if (size <= kHarmlessBytes) break;
    census.extend(text);
    census.check(file, limits);
  }
  return text;
}

}  // namespace loadstone::formats
