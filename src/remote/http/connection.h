#pragma once

#include <curl/curl.h>

#include <functional>
#include <memory>
#include <string_view>

#include "remote/http/messages.h"
#include "remote/http/settings.h"
#include "remote/http/trust.h"

namespace loadstone::remote {

/// Takes the body of a response that is a success. Either function may throw.
struct Receiver {
  std::function<void(const Response&)> begin{};
  /// False ends the transfer, as a success.
  std::function<bool(std::string_view)> take{};
};

/// One of libcurl's handles, which keeps its connections open from request to request.
class Connection {
 public:
  explicit Connection(Trust& trust);

  /// One request and its response, whatever its status. For a redirect, `url` is its target.
  /// Throws `Setback`, or an `Error` that begins with `place`.
  Response exchange(std::string_view place, const Request& request, const HttpSettings& settings,
                    const Receiver& receiver);

 private:
  Trust& trust_;
  std::string last_trusted_;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_;
};

}  // namespace loadstone::remote
