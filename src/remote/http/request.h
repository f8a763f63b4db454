#pragma once

#include <optional>
#include <string>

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

}  // namespace loadstone::remote
