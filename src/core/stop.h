#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>

// Each thread has one token that ends its work and its waits. `Source::read` and the views have no
// argument for it, so it is reached through a thread-local variable.

namespace loadstone {

/// How long a wait may last before it looks at the thread's token again.
inline constexpr std::chrono::milliseconds kStopInterval{25};

/// While it lives, a request on `stop` also stops this thread's token.
class StopScope {
 public:
  explicit StopScope(std::stop_token stop);
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;
  ~StopScope();

  /// The thread's token, after asking each `StopCheck` that is due. A wait must call this again
  /// every `kStopInterval`, since nothing else asks them.
  static const std::stop_token& current();

 private:
  struct Forward {
    std::stop_source to;
    void operator()() noexcept { to.request_stop(); }
  };

  const std::stop_token* outer_;
  std::stop_token own_;
  std::optional<std::stop_callback<Forward>> from_outer_;
  std::optional<std::stop_callback<Forward>> from_given_;
};

/// Throws `Cancelled` if the thread's token is stopped. It is cheap enough for each tensor.
void check_stop();

/// Sleeps, and throws `Cancelled` as soon as the thread's token is stopped.
void sleep_unless_stopped(std::chrono::milliseconds time);

/// Calls `try_lock` until it gives true, and throws `Cancelled` if the thread is stopped first.
/// Within a `StopCheck`'s function, as in a Python signal handler, the holder may be the very call
/// that was interrupted. There it gives up after a few seconds, with an error that says so.
void wait_for_lock(const std::function<bool()>& try_lock);

}  // namespace loadstone
