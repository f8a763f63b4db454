#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "remote/http/messages.h"

// What a response's header lines mean. These functions make no request, and take any bytes.

namespace loadstone::remote {

/// Adds one line to `response`. A status line starts it afresh, and nonsense is passed over.
void add_header_line(Response& response, std::string_view line);

struct ServedRange {
  io::ByteRange range;
  std::uint64_t total = 0;
};

/// From `Content-Range`. Nothing if that makes no sense, or disagrees with `Content-Length`.
std::optional<ServedRange> served_range(const Response& response);

/// How long the server asks to be left alone: by `Retry-After`, or until a quota that `RateLimit`
/// shows as spent is renewed.
std::chrono::seconds wait_asked_by(const Response& response);

/// The URL that `Link` gives as `rel="next"`, made absolute. Empty on the last page.
std::string next_page(std::string_view place, const Response& response);

/// The origin of a URL to which a server at the origin `from` sends the client. Throws `Network`
/// unless it is valid, and as secure.
std::string origin_of_target(std::string_view place, const std::string& from,
                             const std::string& target);

/// The SHA-256 or git's SHA-1 that the Hub gives for a file, in hex. Empty if there is none.
std::string content_hash(const Response& response);

}  // namespace loadstone::remote
