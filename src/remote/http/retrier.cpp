#include "remote/http/retrier.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "core/messages.h"
#include "core/stop.h"
#include "io/wait_notices.h"
#include "remote/http/utc.h"

namespace loadstone::remote {

using namespace std::chrono_literals;

namespace {

/// The Hub counts requests in windows of 300 s.
constexpr std::chrono::seconds kLongestWait = 310s;
constexpr std::chrono::seconds kShortestAnnouncedWait = 5s;
/// One range may be broken for good on a server that goes on serving others.
constexpr long kMostExcuses = 100;

// The time of day tells one wait from the next, where a repeated text is shown only once.
void announce_wait(std::string_view place, const Setback& setback, std::chrono::milliseconds wait) {
  const std::string end = utc_time_of_day(std::chrono::system_clock::now() + wait, ":");
  io::WaitScope::announce(
      {fmt::format("{}: {}{}; waiting {} s, until {} UTC", place,
                   setback.is_rate_limit ? "rate-limited: " : "", setback.cause, wait / 1s, end),
       std::chrono::steady_clock::now() + wait});
}

}  // namespace

void Retrier::wait_after(const Setback& setback) {
  if (setbacks_ > 0 && setback.last_success > last_setback_ && ++excuses_ <= kMostExcuses)
    forgive();
  last_setback_ = std::chrono::steady_clock::now();
  const long retries = setback.is_busy ? std::max(retries_, retries_if_busy_) : retries_;
  if (++setbacks_ > retries || setback.asked_wait > kLongestWait) give_up(setback);

  // The random part keeps threads and ranks from coming back all at once.
  const auto step = 125ms * (1L << std::min(setbacks_, 6L));
  const auto jitter = std::chrono::milliseconds(std::random_device()() % (step.count() / 2));
  const auto wait = std::max<std::chrono::milliseconds>(step, setback.asked_wait) + jitter;
  if (wait >= kShortestAnnouncedWait) announce_wait(place_, setback, wait);
  sleep_unless_stopped(wait);
}

void Retrier::give_up(const Setback& setback) const {
  if (setback.is_rate_limit) {
    fail(ErrorCode::Network, "{}: rate-limited: {}; try again {}, or sign in for a higher limit",
         place_, setback.cause,
         setback.asked_wait > 0s ? fmt::format("in {} s", setback.asked_wait.count()) : "later");
  }
  fail(ErrorCode::Network, "{}: {}; gave up after {} {}", place_, setback.cause, setbacks_,
       setbacks_ == 1 ? "attempt" : "attempts");
}

std::unique_lock<std::mutex> lock_stoppably(std::mutex& mutex) {
  std::unique_lock lock(mutex, std::defer_lock);
  wait_for_lock([&] { return lock.try_lock(); });
  return lock;
}

}  // namespace loadstone::remote
