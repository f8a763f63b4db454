#include "remote/http/messages.h"

#include <re2/re2.h>

namespace loadstone::remote {

std::string Response::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string() : found->second;
}

std::optional<std::uint64_t> Response::number(std::string_view header_name) const {
  static const RE2 digits(R"((\d{1,18}))");
  std::uint64_t value = 0;
  return RE2::FullMatch(header(header_name), digits, &value) ? std::optional(value) : std::nullopt;
}

}  // namespace loadstone::remote
