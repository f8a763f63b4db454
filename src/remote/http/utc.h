#pragma once

#include <fmt/core.h>

#include <chrono>
#include <string>
#include <string_view>

// fmt's own formats of time do not compile with clang 20 and later, before fmt 11.1.

namespace loadstone::remote {

/// `20240131`
inline std::string utc_date(std::chrono::system_clock::time_point time) {
  const std::chrono::year_month_day date(std::chrono::floor<std::chrono::days>(time));
  return fmt::format("{:04}{:02}{:02}", int{date.year()}, unsigned{date.month()},
                     unsigned{date.day()});
}

/// `23:59:07`, with a separator of `:`
inline std::string utc_time_of_day(std::chrono::system_clock::time_point time,
                                   std::string_view separator) {
  const std::chrono::hh_mm_ss clock(time - std::chrono::floor<std::chrono::days>(time));
  return fmt::format("{1:02}{0}{2:02}{0}{3:02}", separator, clock.hours().count(),
                     clock.minutes().count(), clock.seconds().count());
}

}  // namespace loadstone::remote
