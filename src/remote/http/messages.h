#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "remote/http/request.h"

namespace loadstone::remote {

struct Response {
  long status = 0;
  std::string url{};  ///< After redirects. It may be signed, so no message shows it.
  std::map<std::string, std::string, std::less<>> headers{};  ///< By their names in lower case.
  std::string body{};                 ///< What no receiver took. Of a refusal, only its start.
  std::chrono::seconds asked_wait{};  ///< From `Retry-After`.

  bool is_success() const noexcept { return status >= 200 && status < 300; }
  bool is_redirect() const { return status / 100 == 3 && !header("location").empty(); }
  /// Empty if there is none.
  std::string header(std::string_view name) const;
  std::optional<std::uint64_t> number(std::string_view header_name) const;
};

/// Thrown for a fault that another attempt may not meet. It never leaves this folder's `Retrier`.
struct Setback {
  std::string cause{};
  std::chrono::seconds asked_wait{};
  bool is_rate_limit = false;
  bool is_timeout = false;
  bool is_busy = false;  ///< The server answered, with a status that asks for another attempt.
  /// When the server last served any request, which shows whether others make progress.
  std::chrono::steady_clock::time_point last_success{};
};

}  // namespace loadstone::remote
