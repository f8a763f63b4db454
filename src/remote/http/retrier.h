#pragma once

#include <string_view>

#include "remote/http/messages.h"

namespace loadstone::remote {

/// Counts the setbacks of one piece of work, and waits longer after each.
class Retrier {
 public:
  Retrier(std::string_view place, long retries) : place_(place), retries_(retries) {}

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

  std::string_view place_;
  long retries_;
  long setbacks_ = 0;
};

/// Throws `Cancelled` if the thread's `StopScope` ends it early.
void pause_for(std::chrono::milliseconds time);

}  // namespace loadstone::remote
