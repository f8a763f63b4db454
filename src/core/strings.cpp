#include "core/strings.h"

#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <ranges>
#include <sstream>
#include <utility>
#include <vector>

namespace loadstone {

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::vector<std::string_view> split_at(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (const auto part : std::views::split(text, separator))
    parts.emplace_back(part.begin(), part.end());
  return parts;
}

template <std::floating_point Real>
std::optional<Real> parse_real(std::string_view text) {
  static const RE2 decimal(R"(-?(\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)");
  const std::string word = to_lower(text);
  const Real sign = word.starts_with('-') ? -1 : 1;
  const std::string_view name = std::string_view(word).substr(sign < 0 ? 1 : 0);
  if (name == "inf" || name == "infinity") return sign * std::numeric_limits<Real>::infinity();
  if (name == "nan") return std::copysign(std::numeric_limits<Real>::quiet_NaN(), sign);
  std::string digits;
  if (!RE2::FullMatch(word, decimal, &digits)) return std::nullopt;
  std::istringstream stream(word);
  stream.imbue(std::locale::classic());
  Real number = 0;
  // libc++ reports a failure for a subnormal number too, which it reads correctly.
  const bool overflows = !(stream >> number) && std::abs(number) > 1;
  const bool vanishes = number == 0 && digits.find_first_not_of("0.") != std::string::npos;
  return overflows || vanishes ? std::nullopt : std::optional(number);
}

template std::optional<float> parse_real(std::string_view);
template std::optional<double> parse_real(std::string_view);

std::size_t edit_distance(std::string_view a, std::string_view b) {
  // Names mostly share a long start, which adds nothing to the distance.
  const auto shared = static_cast<std::size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
  a.remove_prefix(shared);
  b.remove_prefix(shared);
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

}  // namespace loadstone
