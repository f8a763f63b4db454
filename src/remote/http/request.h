#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "io/remote_source.h"

namespace loadstone::remote {

struct Request;

/// A request's headers, by their names in lower case.
using RequestHeaders = std::map<std::string, std::string>;

/// They are sent to `origin`, and to no other host or port, wherever redirects lead.
struct Credentials {
  std::string origin{};
  std::string bearer{};
  std::string user{};
  std::string password{};
  /// Gives the headers that sign a request. It is called for each attempt, on the thread that makes
  /// it, and may first renew its keys: so it may wait, make requests of its own, and throw.
  std::function<RequestHeaders(const Request&)> sign{};
};

struct Request {
  std::string url{};
  Credentials credentials{};
  std::optional<io::ByteRange> range{};
  bool headers_only = false;
  /// A redirect to another origin is then the response, with its target as `url`.
  bool stays_on_origin = false;
  /// A method that sends `body`, such as POST. If it is empty, the request is a GET or a HEAD.
  std::string method{};
  std::string body{};
  /// These and the body follow redirects, so a request with a secret in them stays on its origin.
  RequestHeaders headers{};
  bool avoids_proxy = false;
};

}  // namespace loadstone::remote
