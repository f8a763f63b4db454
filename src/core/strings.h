#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace loadstone {

/// Changes ASCII letters only.
std::string to_lower(std::string_view text);

/// The fewest insertions, deletions and replacements that turn one text into the other.
std::size_t edit_distance(std::string_view a, std::string_view b);

/// JSON may begin with a UTF-8 byte-order mark, which is no part of it.
std::string_view without_byte_order_mark(std::string_view text);

}  // namespace loadstone
