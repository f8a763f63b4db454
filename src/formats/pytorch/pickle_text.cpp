#include "formats/pytorch/pickle_text.h"

#include <algorithm>
#include <charconv>

namespace loadstone::formats::pickle {
namespace {

/// Takes exactly `count` hexadecimal digits off the front.
std::optional<std::uint32_t> take_hex(std::string_view& text, std::size_t count) {
  std::uint32_t value = 0;
  if (text.size() < count) return std::nullopt;
  const char* begin = &text.front();
  if (std::from_chars(begin, begin + count, value, 16).ptr != begin + count) return std::nullopt;
  text.remove_prefix(count);
  return value;
}

void append_utf8(std::string& text, std::uint32_t point) {
  const unsigned more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  text += static_cast<char>(more == 0 ? point : (0xFF80U >> more) | (point >> (6 * more)));
  for (unsigned left = more; left-- > 0;) {
    text += static_cast<char>(0x80U | ((point >> (6 * left)) & 0x3FU));
  }
}

}  // namespace

std::optional<std::string> from_repr(std::string_view quoted) {
  if (quoted.size() < 2 || quoted.front() != quoted.back()) return std::nullopt;
  std::string bytes;
  for (std::string_view rest = quoted.substr(1, quoted.size() - 2); !rest.empty();) {
    const bool is_escape = rest.size() > 1 && rest[0] == '\\';
    const char letter = rest[is_escape ? 1 : 0];
    rest.remove_prefix(is_escape ? 2 : 1);
    if (is_escape && letter == 'x') {
      const std::optional<std::uint32_t> byte = take_hex(rest, 2);
      if (!byte) return std::nullopt;
      bytes += static_cast<char>(*byte);
    } else {
      const std::size_t named =
          is_escape ? std::string_view("nrt").find(letter) : std::string::npos;
      bytes += named == std::string::npos ? letter : "\n\r\t"[named];
    }
  }
  return bytes;
}

std::optional<std::string> from_raw_unicode_escape(std::string_view escaped) {
  std::string text;
  while (!escaped.empty()) {
    const std::size_t digits = escaped.starts_with("\\u") ? 4 : escaped.starts_with("\\U") ? 8 : 0;
    std::optional<std::uint32_t> point = static_cast<std::uint8_t>(escaped.front());
    escaped.remove_prefix(digits == 0 ? 1 : 2);
    if (digits != 0) point = take_hex(escaped, digits);
    if (!point || *point > 0x10FFFF) return std::nullopt;
    append_utf8(text, *point);
  }
  return text;
}

std::optional<std::string> to_latin1(std::string_view utf8) {
  std::string bytes;
  bytes.reserve(utf8.size());
  for (std::size_t i = 0; i < utf8.size(); ++i) {
    unsigned point = static_cast<std::uint8_t>(utf8[i]);
    if (point >= 0x80) {
      if ((point & 0xFEU) != 0xC2 || ++i == utf8.size()) return std::nullopt;
      point = (point << 6U) | (static_cast<std::uint8_t>(utf8[i]) & 0x3FU);
    }
    bytes += static_cast<char>(point);
  }
  return bytes;
}

std::optional<std::string> from_utf32(std::string_view bytes) {
  std::string text;
  for (; bytes.size() >= 4; bytes.remove_prefix(4)) {
    const auto point = static_cast<std::uint32_t>(from_twos_complement(bytes.substr(0, 4)));
    if (point > 0x10FFFF) return std::nullopt;
    append_utf8(text, point);
  }
  return text;
}

std::int64_t from_twos_complement(std::string_view bytes) {
  std::int64_t number = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
  std::ranges::copy(bytes, reinterpret_cast<char*>(&number));
  return number;
}

}  // namespace loadstone::formats::pickle
