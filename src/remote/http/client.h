#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "remote/http/pool.h"
#include "remote/http/retrier.h"

namespace loadstone::remote {

/// Makes the requests of one opened URL. Safe to share between threads.
class Client {
 public:
  explicit Client(HttpSettings settings) : settings_(std::move(settings)) {}

  /// One attempt, through its redirects. Throws `Setback` also for a status that asks for another.
  Response send(std::string_view place, Request request, const Receiver& receiver = {});
  /// `send`, with retries, for a small answer that is wanted whole as the `body`.
  Response ask(std::string_view place, const Request& request);

  Retrier retrier(std::string_view place) const { return {place, settings_.retries}; }
  ReadAhead& read_ahead() noexcept { return pool_->read_ahead(); }

 private:
  const HttpSettings settings_;
  const std::shared_ptr<Pool> pool_ = Pool::shared();
};

/// Throws the error for a response that is no success, where its service has no better words.
[[noreturn]] void fail_refused(std::string_view place, const Response& response);

}  // namespace loadstone::remote
