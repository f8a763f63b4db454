#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "io/remote_source.h"

namespace loadstone::remote {

/// They are sent to `origin`, and to no other host or port, wherever redirects lead.
struct Credentials {
  std::string origin{};
  std::string bearer{};
  std::string user{};  ///< Or the access key.
  std::string password{};
  std::string aws_region{};  ///< If set, requests are signed.
  std::string aws_token{};
};

struct Request {
  std::string url{};
  Credentials credentials{};
  std::optional<io::ByteRange> range{};
  bool headers_only = false;
  /// A redirect to another origin is then the response, with its target as `url`.
  bool stays_on_origin = false;
};

struct Response {
  long status = 0;
  std::string url{};  ///< After redirects. It may be signed, so no message shows it.
  std::map<std::string, std::string, std::less<>> headers{};  ///< By their names in lower case.
  std::string body{};                 ///< What no receiver took. Of a refusal, only its start.
  std::chrono::seconds asked_wait{};  ///< From `Retry-After`.

  bool is_success() const noexcept { return status >= 200 && status < 300; }
  /// Empty if there is none.
  std::string header(std::string_view name) const;
  std::optional<std::uint64_t> number(std::string_view header_name) const;
};

/// Thrown for a fault that another attempt may not meet. It never leaves this folder's `Retrier`.
struct Setback {
  std::string cause{};
  std::chrono::seconds asked_wait{};
  bool is_rate_limit = false;
};

}  // namespace loadstone::remote
