#pragma once

#include <chrono>
#include <mutex>
#include <string_view>

#include "remote/http/messages.h"

namespace loadstone::remote {

/// Counts the setbacks of one piece of work, and waits longer after each. The count starts again
/// if the server has served another request since the last setback. A long wait is announced to the
/// thread's `WaitScope`.
class Retrier {
 public:
  Retrier(std::string_view place, long retries, long retries_if_busy)
      : place_(place), retries_(retries), retries_if_busy_(retries_if_busy) {}

  /// Calls `attempt` until it throws no `Setback`, or there have been too many.
  template <class Attempt>
  auto run(Attempt attempt) {
    while (true) {
      try {
        return attempt();
      } catch (const Setback& setback) {
        wait_after(setback);
      }
    }
  }

  /// For an attempt that got far enough for the work to end in bounded time.
  void forgive() noexcept { setbacks_ = 0; }

 private:
  void wait_after(const Setback& setback);
  [[noreturn]] void give_up(const Setback& setback) const;

  std::string_view place_;
  long retries_;
  long retries_if_busy_;
  long setbacks_ = 0;
  long excuses_ = 0;  // How often others' progress has restarted the count.
  std::chrono::steady_clock::time_point last_setback_;
};

/// For a mutex that is held during requests, perhaps by a call that is not being stopped. Throws
/// `Cancelled` if the thread's `StopScope` ends the wait.
std::unique_lock<std::mutex> lock_stoppably(std::mutex& mutex);

}  // namespace loadstone::remote
