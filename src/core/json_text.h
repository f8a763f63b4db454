#pragma once

#include <string>
#include <string_view>

namespace loadstone {

/// `text` as a JSON string, escaped as little as JSON allows. Throws if it is not UTF-8.
std::string json_string(std::string_view text);

/// The shortest text that reads back as `number`; `null` if it is not finite.
std::string json_number(double number);

}  // namespace loadstone
