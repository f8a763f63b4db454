#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

namespace loadstone::cli {

enum class Style : std::uint8_t { Bold, Faint, Good, Warning, Bad };

// These give the text as it is unless the stream is a terminal that shows colours, and `NO_COLOR`
// is empty or not set. Text from a file must be `escaped` first.

std::string styled(std::string_view text, Style style, std::FILE* stream = stdout);
/// `colour` is one of a terminal's 256.
std::string coloured(std::string_view text, int colour);

bool shows_colours(std::FILE* stream = stdout);

}  // namespace loadstone::cli
