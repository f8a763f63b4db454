#include "remote/http/retrier.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <random>

#include "core/messages.h"

namespace loadstone::remote {

using namespace std::chrono_literals;

void Retrier::wait_after(const Setback& setback) {
  constexpr std::chrono::seconds kLongestWait = 60s;
  if (++setbacks_ > retries_ || setback.asked_wait > kLongestWait) {
    const std::string when =
        setback.asked_wait > 0s ? fmt::format("in {} s", setback.asked_wait.count()) : "later";
    if (setback.is_rate_limit) {
      fail(ErrorCode::Network, "{}: rate-limited: {}; try again {}, or sign in for a higher limit",
           place_, setback.cause, when);
    }
    fail(ErrorCode::Network, "{}: {}; gave up after {} {}", place_, setback.cause, setbacks_,
         setbacks_ == 1 ? "attempt" : "attempts");
  }
  // The random part keeps threads and ranks from coming back all at once.
  const auto step = 125ms * (1L << std::min(setbacks_, 6L));
  const auto jitter = std::chrono::milliseconds(std::random_device()() % (step.count() / 2));
  pause_for(std::max<std::chrono::milliseconds>(step, setback.asked_wait) + jitter);
}

void pause_for(std::chrono::milliseconds time) {
  const std::stop_token& stop = io::StopScope::current();
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  if (stop.stop_requested()) fail(ErrorCode::Cancelled, "cancelled");
}

}  // namespace loadstone::remote
