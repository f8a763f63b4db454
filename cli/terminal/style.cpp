#include "terminal/style.h"

#include <fmt/format.h>

#include <array>
#include <cstdlib>

#include "io/system/console.h"

namespace loadstone::cli {
namespace {

bool may_colour(std::FILE* stream) {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string_view(value == nullptr ? "" : value);
  };
  return variable("NO_COLOR").empty() && variable("TERM") != "dumb" &&
         io::system::enable_colours(stream);
}

std::string with_codes(std::string_view text, std::string_view codes, std::FILE* stream) {
  if (text.empty() || !shows_colours(stream)) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", codes, text);
}

}  // namespace

bool shows_colours(std::FILE* stream) {
  static const bool on_output = may_colour(stdout);
  static const bool on_errors = may_colour(stderr);
  return stream == stdout ? on_output : on_errors;
}

std::string styled(std::string_view text, Style style, std::FILE* stream) {
  constexpr auto kCodes = std::to_array<std::string_view>({"1", "2", "1;32", "1;33", "1;31"});
  return with_codes(text, kCodes.at(static_cast<std::size_t>(style)), stream);
}

std::string coloured(std::string_view text, int colour) {
  return with_codes(text, fmt::format("38;5;{}", colour), stdout);
}

}  // namespace loadstone::cli
