#include "loadstone/display.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <variant>

#include "core/messages.h"

namespace loadstone::detail {
namespace {

constexpr std::size_t kLineCharacters = 80;

/// Appends the value as JSON, but stops taking items once `text` is longer than a line.
void append_start(const MetadataValue& value, std::string& text) {
  const auto* list = std::get_if<MetadataValue::List>(&value.value());
  if (list == nullptr) {
    const std::string bracketed = MetadataValue(MetadataValue::List{value}).text();
    text.append(bracketed, 1, bracketed.size() - 2);
    return;
  }
  text += '[';
  for (const MetadataValue& item : *list) {
    if (&item != list->data()) text += ',';
    if (text.size() > 4 * kLineCharacters) return;  // A character takes up to four bytes.
    append_start(item, text);
  }
  text += ']';
}

std::size_t leading_digits(std::string_view text) {
  return std::ranges::find_if(text, [](char c) { return c < '0' || c > '9'; }) - text.begin();
}

}  // namespace

std::string escaped(std::string_view text) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~'; };
  std::string result;
  // Only runs of other bytes go to fmt, which would also escape quotes and backslashes.
  for (auto at = text.begin(); at != text.end();) {
    const auto run = std::find_if_not(at, text.end(), is_plain);
    result.append(at, run);
    at = std::find_if(run, text.end(), is_plain);
    if (at == run) continue;
    const std::string quoted = fmt::format("{:?}", std::string_view(run, at));
    result.append(quoted, 1, quoted.size() - 2);
  }
  return result;
}

std::string shortened(std::string_view text) {
  const std::string whole = escaped(text);
  const std::string start = fmt::format("{:.{}}", whole, kLineCharacters);
  return start == whole ? whole : fmt::format("{}... ({})", start, size_text(text.size()));
}

std::string brief(const MetadataValue& value) {
  const auto* list = std::get_if<MetadataValue::List>(&value.value());
  if (list == nullptr) return shortened(value.text());
  std::string text;
  append_start(value, text);
  text = escaped(text);
  const std::string start = fmt::format("{:.{}}", text, kLineCharacters);
  return start == text
             ? text
             : fmt::format("{}... ({})", start,
                           grouped(list->size()) + (list->size() == 1 ? " item" : " items"));
}

std::string size_text(std::uint64_t bytes) {
  constexpr auto kUnits = std::to_array({"B", "kB", "MB", "GB", "TB", "PB", "EB"});
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 999.5; ++unit) amount /= 1000;
  return fmt::format("{:.3g} {}", amount, kUnits.at(unit));
}

bool is_naturally_before(std::string_view a, std::string_view b) {
  // Skip what they share, but not into a number: of two numbers, the longer is the greater.
  std::size_t shared = std::ranges::mismatch(a, b).in1 - a.begin();
  while (shared > 0 && leading_digits(a.substr(shared - 1, 1)) == 1) --shared;
  a.remove_prefix(shared);
  b.remove_prefix(shared);
  const std::size_t digits_a = leading_digits(a);
  const std::size_t digits_b = leading_digits(b);
  return digits_a > 0 && digits_b > 0 && digits_a != digits_b ? digits_a < digits_b : a < b;
}

HeatScale::HeatScale(std::span<const double> figures) : low(HUGE_VAL) {
  for (const double figure : figures) {
    if (figure == 0 || std::isinf(figure)) continue;
    low = std::min(low, figure);
    high = std::max(high, figure);
  }
  low = std::clamp(low, high / 1000, high / 2);
}

double HeatScale::heat_of(double figure) const {
  if (figure <= low) return 0;
  return figure >= high ? 1 : std::log(figure / low) / std::log(high / low);
}

}  // namespace loadstone::detail
