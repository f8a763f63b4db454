#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "remote/http/connection.h"
#include "remote/http/read_ahead.h"
#include "remote/http/retrier.h"

namespace loadstone::remote {

/// The connections of one opened URL. Safe to share between threads, and with a forked child.
class Client {
 public:
  explicit Client(HttpSettings settings);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  /// One attempt, through its redirects. Throws `Setback` also for a status that asks for another.
  Response send(std::string_view place, Request request, const Receiver& receiver = {});
  /// `send`, with retries, for a small answer that is wanted whole as the `body`.
  Response ask(std::string_view place, const Request& request);

  Retrier retrier(std::string_view place) const { return {place, settings_.retries}; }
  ReadAhead& read_ahead() noexcept { return read_ahead_; }

 private:
  Response exchange(std::string_view place, const Request& request, const Receiver& receiver);
  void leave_parents_connections();

  const HttpSettings settings_;
  ReadAhead read_ahead_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
  std::int64_t process_;
};

/// Throws the error for a response that is no success, where its service has no better words.
[[noreturn]] void fail_refused(std::string_view place, const Response& response);

}  // namespace loadstone::remote
