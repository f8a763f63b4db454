#include "terminal/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace loadstone::cli {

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
  constexpr int kCharacters = 80;
  const std::string whole = escaped(text);
  const std::string start = fmt::format("{:.{}}", whole, kCharacters);
  return start == whole ? whole : fmt::format("{}... ({})", start, size_text(text.size()));
}

std::string grouped(std::uint64_t number) { return fmt::to_string(fmt::group_digits(number)); }

std::string counted(std::uint64_t number, std::string_view noun) {
  return fmt::format("{} {}{}", grouped(number), noun, number == 1 ? "" : "s");
}

std::string size_text(std::uint64_t bytes) {
  constexpr auto kUnits = std::to_array({"B", "kB", "MB", "GB", "TB", "PB", "EB"});
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 999.5; ++unit) amount /= 1000;
  return fmt::format("{:.3g} {}", amount, kUnits.at(unit));
}

}  // namespace loadstone::cli
