#include "values/subscript.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>

#include "fail.h"
#include "loadstone/text.h"

namespace loadstone::cli {
namespace {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t begin = 0; begin <= text.size(); begin += parts.back().size() + 1) {
    parts.push_back(text.substr(begin, text.find(separator, begin) - begin));
  }
  return parts;
}

[[noreturn]] void fail_syntax(std::string_view item) {
  fail(ErrorCode::InvalidArgument,
       "\"{}\" is not an index or a range; write a slice as Python does: 0:4,::2 or ...,-1", item);
}

/// Nothing for empty text.
std::optional<std::int64_t> parse_integer(std::string_view text) {
  if (text.empty()) return std::nullopt;
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) fail_syntax(text);
  return number;
}

Positions parse_index(std::string_view item, std::int64_t length) {
  const std::optional<std::int64_t> index = parse_integer(item);
  if (!index) fail_syntax(item);
  if (*index < -length || *index >= length) {
    fail(ErrorCode::ShapeMismatch, "index {} is outside an axis of length {}", *index, length);
  }
  return {.start = *index < 0 ? *index + length : *index, .count = 1, .drop_axis = true};
}

Positions parse_range(std::string_view item, std::int64_t length) {
  std::vector<std::string_view> fields = split(item, ':');
  if (fields.size() > 3) fail_syntax(item);
  fields.resize(3);
  // Longer steps pick the same single position, and could overflow.
  const std::int64_t step =
      std::clamp(parse_integer(fields[2]).value_or(1), -length - 1, length + 1);
  if (step == 0) fail(ErrorCode::InvalidArgument, "the step of \"{}\" is zero", item);

  const std::int64_t lowest = step > 0 ? 0 : -1;
  const std::int64_t highest = length + lowest;
  const auto bound = [&](std::string_view field, std::int64_t otherwise) {
    const std::optional<std::int64_t> given = parse_integer(field);
    return given ? std::clamp(*given < 0 ? *given + length : *given, lowest, highest) : otherwise;
  };
  const std::int64_t start = bound(fields[0], step > 0 ? lowest : highest);
  const std::int64_t stop = bound(fields[1], step > 0 ? highest : lowest);
  const std::int64_t reach = step > 0 ? stop - start : start - stop;
  return {.start = start, .step = step, .count = reach > 0 ? (reach - 1) / std::abs(step) + 1 : 0};
}

}  // namespace

std::vector<Positions> parse_subscript(std::string_view text, const Shape& shape) {
  std::string bare(text);
  std::erase(bare, ' ');
  if (bare.starts_with('[') && bare.ends_with(']')) bare = bare.substr(1, bare.size() - 2);

  std::vector<std::string_view> items = split(bare, ',');
  if (items.back().empty()) items.pop_back();
  if (std::ranges::count(items, "...") > 1) {
    fail(ErrorCode::InvalidArgument, "\"{}\" has more than one ellipsis", text);
  }
  auto ellipsis = std::ranges::find(items, "...");
  if (ellipsis != items.end()) ellipsis = items.erase(ellipsis);
  if (items.size() > shape.size()) {
    fail(ErrorCode::ShapeMismatch, "\"{}\" has more axes than shape {}", text, to_string(shape));
  }
  items.insert(ellipsis, shape.size() - items.size(), ":");

  std::vector<Positions> axes;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const bool is_range = items[axis].find(':') != std::string_view::npos;
    axes.push_back((is_range ? parse_range : parse_index)(items[axis], shape[axis]));
  }
  return axes;
}

}  // namespace loadstone::cli
