#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "loadstone/display.h"

namespace loadstone::cli {

using detail::brief;
using detail::escaped;
using detail::shortened;
using detail::size_text;

/// ASCII text, broken at spaces into lines of at most `width`. The lines after the first begin with
/// `indent` spaces. A longer word has a line to itself.
std::string wrapped(std::string_view text, std::size_t width, std::size_t indent = 0);

// These two take UTF-8, and count its bytes, which are never fewer than its columns.

/// The start of the text that fits the width. If it can, it ends after a word or a name's dot.
std::string_view first_line_of(std::string_view text, std::size_t width);
/// An escaped name, with an ellipsis in the place of what does not fit.
std::string elided(std::string_view text, std::size_t width);

/// `124,439,808`
std::string grouped(std::uint64_t number);

/// `1 tensor`, `1,024 tensors`
std::string counted(std::uint64_t number, std::string_view noun);

/// `4.12%`, `1250%`, `inf`
std::string percent_text(double share);

/// `0.42 s`, `17 s`, `3 min 5 s`, `2 h 10 min`
std::string duration_text(double seconds);

}  // namespace loadstone::cli
