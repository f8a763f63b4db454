#pragma once

#include <concepts>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace loadstone {

/// Changes ASCII letters only.
std::string to_lower(std::string_view text);

/// Empty parts are kept, and an empty text has none.
std::vector<std::string_view> split_at(std::string_view text, std::string_view separator);

/// The decimal number, `inf` or `nan` that is the whole text, whatever the locale. Nothing if it is
/// out of range. This is `std::from_chars`, which macOS has only from version 26 on.
template <std::floating_point Real>
std::optional<Real> parse_real(std::string_view text);

/// The fewest insertions, deletions and replacements that turn one text into the other.
std::size_t edit_distance(std::string_view a, std::string_view b);

/// JSON may begin with a UTF-8 byte-order mark, which is no part of it.
std::string_view without_byte_order_mark(std::string_view text);

}  // namespace loadstone
