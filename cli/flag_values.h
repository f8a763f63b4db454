#pragma once

#include <cmath>
#include <string>
#include <string_view>
#include <utility>

#include "loadstone/options.h"

// The syntax of flags' values. Each function throws `ErrorCode::InvalidArgument`.

namespace loadstone::cli {

/// Splits `KEY=VALUE` at the first equals sign. The value may be empty; the key may not.
std::pair<std::string, std::string> parse_assignment(std::string_view text);

/// Applies `header_bytes=200MB`.
void set_limit(Limits& limits, std::string_view assignment);

/// `header_bytes, metadata_bytes, ...`
std::string limit_names();

/// A finite number. The error calls it `what`: `a tolerance`.
double parse_number(const std::string& text, std::string_view what, double least = -HUGE_VAL);

}  // namespace loadstone::cli
