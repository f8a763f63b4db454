#include "terminal/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace loadstone::cli {
namespace {

bool continues_a_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U;
}

/// The longest start that has at most this many bytes, and ends with a whole character.
std::string_view start_of(std::string_view text, std::size_t bytes) {
  while (bytes > 0 && bytes < text.size() && continues_a_character(text[bytes])) --bytes;
  return text.substr(0, bytes);
}

/// Stands for an ellipsis, in one byte as that takes one column. Escaped text has no such byte.
constexpr char kLeftOut = '\x01';

/// Replaces a stretch, widened to whole characters, if that makes the text shorter.
void leave_out(std::string& text, std::size_t begin, std::size_t end) {
  begin = start_of(text, begin).size();
  while (end < text.size() && continues_a_character(text[end])) ++end;
  if (end > begin + 1) text.replace(begin, end - begin, 1, kLeftOut);
}

/// Of a name's first part that is a number, or folded numbers. Without one, the name's end.
std::size_t start_of_first_number(std::string_view name) {
  for (std::size_t at = 0; at < name.size(); ++at) {
    const bool is_number = name[at] == '{' || (name[at] >= '0' && name[at] <= '9');
    if (is_number && (at == 0 || name[at - 1] == '.')) return at;
  }
  return name.size();
}

}  // namespace

std::string wrapped(std::string_view text, std::size_t width, std::size_t indent) {
  std::string lines;
  // The first line holds its own indentation, in which it must not be broken.
  for (std::size_t room = width, least = indent; text.size() > room; least = 0) {
    std::size_t space = text.rfind(' ', room);
    if (space == std::string_view::npos || space < least) space = text.find(' ', least);
    if (space == std::string_view::npos) break;
    lines.append(text.substr(0, space)).append("\n").append(indent, ' ');
    text.remove_prefix(space + 1);
    room = width - std::min(indent, width);
  }
  return lines.append(text);
}

std::string_view first_line_of(std::string_view text, std::size_t width) {
  if (text.size() <= width) return text;
  const std::size_t last_break = text.find_last_of(" .,", width - 1);
  const bool has_break = last_break != std::string_view::npos && last_break >= width / 3;
  return has_break ? text.substr(0, last_break + 1) : start_of(text, width);
}

std::string elided(std::string_view text, std::size_t width) {
  // A name's end says what it is, and its first number where it is, so those are the last to go.
  std::string shown(text);
  const auto surplus = [&] { return shown.size() - std::min(shown.size(), width); };
  const std::size_t close = shown.find('}');
  const std::size_t comma = shown.find(',', shown.find('{'));
  if (surplus() > 0 && comma < close && close != std::string::npos) {
    const std::size_t cut =
        shown.rfind(',', std::max(comma, close - std::min(close, surplus() + 2)));
    leave_out(shown, cut + 1, close);
  }
  if (surplus() > 0) leave_out(shown, 0, std::min(start_of_first_number(shown), surplus() + 1));
  if (surplus() > 0) {
    const std::size_t end_of_number = shown.find('.', shown.find('}') + 1);
    const std::size_t kept = std::min(end_of_number, width / 2);
    leave_out(shown, kept, kept + surplus() + 1);
  }
  std::string result;
  for (const char c : shown) result += c == kLeftOut ? "\u2026" : std::string(1, c);
  return result;
}

std::string grouped(std::uint64_t number) { return fmt::to_string(fmt::group_digits(number)); }

std::string counted(std::uint64_t number, std::string_view noun) {
  return fmt::format("{} {}{}", grouped(number), noun, number == 1 ? "" : "s");
}

std::string percent_text(double share) {
  const double percent = 100 * share;
  if (std::isinf(percent)) return "inf";
  if (percent >= 999.5 && percent < 1e6) return fmt::format("{:.0f}%", percent);
  return fmt::format("{:.3g}%", percent);
}

std::string duration_text(double seconds) {
  if (seconds < 9.995) return fmt::format("{:.2f} s", seconds);
  const std::int64_t whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole / 60 % 60);
}

}  // namespace loadstone::cli
