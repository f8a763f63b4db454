#include "remote/http/throttle.h"

#include <algorithm>

#include "core/stop.h"

namespace loadstone::remote {
namespace {

/// Signing a request can take another request, which must not wait for the first to end.
thread_local int turns_of_this_thread = 0;

}  // namespace

Throttle::Turn::Turn(Throttle& throttle) : throttle_(throttle) {
  std::unique_lock lock(throttle_.mutex_);
  const auto has_room = [&] {
    return turns_of_this_thread > 0 || !throttle_.limit_ ||
           throttle_.in_flight_ < *throttle_.limit_;
  };
  while (!throttle_.has_room_.wait_for(lock, kStopInterval, has_room)) {
    lock.unlock();  // The check may run the caller's code.
    check_stop();
    lock.lock();
  }
  ++throttle_.in_flight_;
  ++turns_of_this_thread;
}

Throttle::Turn::~Turn() {
  const std::lock_guard lock(throttle_.mutex_);
  --throttle_.in_flight_;
  --turns_of_this_thread;
  throttle_.adapt_to(status_);
  throttle_.has_room_.notify_all();
}

Throttle::Clock::time_point Throttle::last_success() const {
  const std::lock_guard lock(mutex_);
  return last_success_;
}

void Throttle::adapt_to(long status) {
  // Each step up risks a refusal, so a small limit is kept for several rounds.
  constexpr std::size_t kLeastSuccessesForAStep = 8;
  constexpr std::chrono::seconds kRecovery(30);
  if (status == 429 || status == 503) {
    limit_ = std::max<std::size_t>(1, std::min(in_flight_, limit_.value_or(in_flight_)));
    successes_at_limit_ = 0;
    last_pushback_ = Clock::now();
  } else if (status / 100 == 2) {
    last_success_ = Clock::now();
    if (last_success_ - last_pushback_ > kRecovery) limit_.reset();
    if (limit_ && ++successes_at_limit_ >= std::max(*limit_, kLeastSuccessesForAStep)) {
      ++*limit_;
      successes_at_limit_ = 0;
    }
  }
}

}  // namespace loadstone::remote
