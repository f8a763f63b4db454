#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "remote/http/pool.h"
#include "remote/http/retrier.h"

namespace loadstone::remote {

inline constexpr int kMostRedirects = 10;

/// Makes the requests of one opened URL. Safe to share between threads.
class Client {
 public:
  explicit Client(HttpSettings settings) : settings_(std::move(settings)) {}

  /// One attempt, through its redirects. Throws `Setback` also for a status that asks for another.
  Response send(std::string_view place, Request request, const Receiver& receiver = {});
  /// `send`, with retries, for a small answer that is wanted whole as the `body`.
  Response ask(std::string_view place, const Request& request);

  Retrier retrier(std::string_view place) const {
    return {place, settings_.retries, settings_.retries_if_busy};
  }
  const HttpSettings& settings() const noexcept { return settings_; }
  ReadAhead& read_ahead() noexcept { return pool_->read_ahead(); }

 private:
  const HttpSettings settings_;
  const std::shared_ptr<Pool> pool_ = Pool::shared();
};

/// Points the request at a URL that a server gave. Its credentials stay with their origin, except
/// that the Hub's token follows it to the public Hub.
void aim_at(Request& request, const std::string& target);

[[noreturn]] void fail_redirected_too_often(std::string_view place);
/// Throws the error for a response that is no success, where its service has no better words.
[[noreturn]] void fail_refused(std::string_view place, const Response& response);

}  // namespace loadstone::remote
