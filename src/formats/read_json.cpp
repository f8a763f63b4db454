#include "formats/read_json.h"

#include <algorithm>
#include <cstdint>

#include "core/align.h"
#include "core/json_text.h"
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
    while (const std::optional<std::string_view> token = scanner_.next(text)) {
      const char first = token->front();
      if (first == '"' && scanner_.depth() == 1 && !tensor_table_.empty()) {
        is_in_table_ = token->substr(1, token->size() - 2) == tensor_table_;
      } else if (first == ',' || first == '[' || first == '{') {
        deepest_ = std::max<std::uint64_t>(deepest_, scanner_.depth());
        ++(is_in_table_ && scanner_.depth() == 2 ? tensors_ : values_);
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
  std::string_view tensor_table_;
  JsonScanner scanner_;
  bool is_in_table_ = false;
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
