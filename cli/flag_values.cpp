#include "flag_values.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <ranges>
#include <vector>

#include "fail.h"
#include "loadstone/display.h"
#include "loadstone/text.h"

namespace loadstone::cli {
namespace {

constexpr auto kLimits = std::to_array<std::pair<std::string_view, std::uint64_t Limits::*>>({
    {"header_bytes", &Limits::header_bytes},
    {"metadata_bytes", &Limits::metadata_bytes},
    {"tensors", &Limits::tensors},
    {"files", &Limits::files},
    {"rank", &Limits::rank},
    {"nesting", &Limits::nesting},
});

}  // namespace

std::pair<std::string, std::string> parse_assignment(std::string_view text) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == std::string_view::npos) {
    fail(ErrorCode::InvalidArgument, "\"{}\" needs an equals sign, with something before it", text);
  }
  return {std::string(text.substr(0, equals)), std::string(text.substr(equals + 1))};
}

void set_limit(Limits& limits, std::string_view assignment) {
  const auto [name, value] = parse_assignment(assignment);
  for (const auto& [known, field] : kLimits) {
    // The library's errors spell it with the prefix.
    if (name == known || name == fmt::format("limits.{}", known)) {
      limits.*field = parse_size(value);
      return;
    }
  }
  const auto names = std::views::keys(kLimits);
  fail(ErrorCode::InvalidArgument, "unknown limit \"{}\"{}", name,
       detail::among_choices(name, "limits",
                             std::vector<std::string_view>(names.begin(), names.end())));
}

std::string limit_names() { return fmt::to_string(fmt::join(std::views::keys(kLimits), ", ")); }

double parse_number(const std::string& text, std::string_view what, double least) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0' || !std::isfinite(number) || number < least) {
    fail(ErrorCode::InvalidArgument, "\"{}\" is not {}; write it as 0, 0.5 or 1e-5", text, what);
  }
  return number;
}

}  // namespace loadstone::cli
