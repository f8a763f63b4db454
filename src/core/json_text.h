#pragma once

#include <string>
#include <string_view>

namespace loadstone {

/// `text` as a JSON string, escaped as little as JSON allows. Throws if it is not UTF-8.
std::string json_string(std::string_view text);

/// The shortest text that reads back as `number`; `null` if it is not finite.
std::string json_number(double number);

/// Python writes `NaN` and `Infinity`, which JSON lacks. This makes strings of them.
std::string with_non_finite_numbers_quoted(std::string json);

}  // namespace loadstone
