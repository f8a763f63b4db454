#include "core/messages.h"

#include <fmt/format.h>

#include <algorithm>

namespace loadstone {

void fail_at(std::string_view place, const Error& error) {
  throw Error(error.code(), fmt::format("{}: {}", place, error.what()), error.system_code());
}

void check_limit(std::string_view place, std::string_view what, std::uint64_t value,
                 std::uint64_t limit, std::string_view option) {
  if (value <= limit) return;
  fail(ErrorCode::LimitExceeded, "{}: {} is {}, above the limit of {} (limits.{})", place, what,
       grouped(value), grouped(limit), option);
}

std::string grouped(std::uint64_t number) { return fmt::to_string(fmt::group_digits(number)); }

std::string in_quotes(std::string_view text) {
  constexpr std::size_t kLongest = 300;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

std::string listed(std::span<const std::string> texts, std::size_t most) {
  std::string list;
  for (const std::string& text : texts.first(std::min(most, texts.size()))) {
    list += (list.empty() ? "" : ", ") + in_quotes(text);
  }
  if (texts.size() > most) list += fmt::format(" and {} more", grouped(texts.size() - most));
  return list;
}

}  // namespace loadstone
