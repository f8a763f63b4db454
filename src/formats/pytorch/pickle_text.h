#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The encodings of values within a pickle. Each gives nothing for what is not of its kind.

namespace loadstone::formats::pickle {

/// Python 2's `repr` of a string, with its quotes.
std::optional<std::string> from_repr(std::string_view quoted);
/// Protocol 0's `raw-unicode-escape`, to UTF-8.
std::optional<std::string> from_raw_unicode_escape(std::string_view escaped);
/// Before protocol 3, bytes are stored as the text whose code points they are.
std::optional<std::string> to_latin1(std::string_view utf8);
/// A string of numpy, little-endian, to UTF-8.
std::optional<std::string> from_utf32(std::string_view bytes);
/// At most 8 bytes, little-endian.
std::int64_t from_twos_complement(std::string_view bytes);

}  // namespace loadstone::formats::pickle
