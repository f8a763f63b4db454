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
  if (text.size() <= width) return std::string(text);
  // A folded name loses some of its numbers, if that is enough, and keeps the rest whole.
  const std::size_t open = text.find('{');
  const std::size_t close = text.find('}', open);
  const std::size_t surplus = text.size() - width + 1;
  if (close != std::string_view::npos && close - open > surplus + 1) {
    const std::size_t comma = text.rfind(',', close - surplus - 1);
    if (comma != std::string_view::npos && comma > open)
      return fmt::format("{}\u2026{}", text.substr(0, comma + 1), text.substr(close));
  }
  std::string_view end = text.substr(text.size() - width / 2);
  while (!end.empty() && continues_a_character(end.front())) end.remove_prefix(1);
  return fmt::format("{}\u2026{}", start_of(text, (width - 1) / 2), end);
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
