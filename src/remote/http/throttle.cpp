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
           throttle_.in_flight_ < throttle_.limit_->requests;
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
  throttle_.adapt_to(outcome_);
  throttle_.has_room_.notify_all();
}

Throttle::Clock::time_point Throttle::last_success() const {
  const std::lock_guard lock(mutex_);
  return last_success_;
}

void Throttle::adapt_to(Outcome outcome) {
  constexpr std::size_t kLeastSuccessesForASlowStep = 8;
  constexpr std::chrono::seconds kRecovery(30);
  if (outcome == Outcome::Pushback) {
    last_pushback_ = Clock::now();
    if (!limit_) limit_ = Limit{in_flight_};
    limit_->requests = std::max<std::size_t>(1, std::min(in_flight_, limit_->requests));
    limit_->successes = 0;
    limit_->grows_slowly = limit_->has_grown;
  } else if (outcome == Outcome::Timeout) {
    limit_.reset();  // Otherwise a dead server would be waited for by one request after another.
  } else if (outcome == Outcome::Success) {
    last_success_ = Clock::now();
    if (last_success_ - last_pushback_ > kRecovery) limit_.reset();
    if (!limit_) return;
    const std::size_t needed =
        limit_->grows_slowly ? std::max(limit_->requests, kLeastSuccessesForASlowStep) : 1;
    if (++limit_->successes < needed) return;
    ++limit_->requests;
    limit_->successes = 0;
    limit_->has_grown = true;
  }
}

}  // namespace loadstone::remote
