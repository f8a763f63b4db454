#include "remote/aws/key_cache.h"

#include <algorithm>

#include "core/messages.h"
#include "core/stop.h"
#include "io/system/system.h"
#include "remote/http/retrier.h"

namespace loadstone::remote::aws {
namespace {

/// An instance's next keys are ready five minutes before the old ones expire.
constexpr Time::duration kRenewalLead = std::chrono::minutes(5);
/// The time that a signed request is given to reach its server.
constexpr Time::duration kTransitTime = std::chrono::seconds(30);
/// A source may give keys that have expired by this machine's clock. The server judges those.
constexpr Time::duration kShortestKeep = std::chrono::seconds(1);

}  // namespace

Keys KeyCache::current() {
  std::optional<Keys> usable;
  wait_for_lock([&] {
    const std::lock_guard lock(mutex_);
    const bool is_due = time_now() >= renew_at_;
    if (is_due &&
        std::exchange(renewing_process_, io::system::process_id()) != io::system::process_id())
      return true;
    if (!is_due || time_now() < good_until_) usable = keys_;
    return usable.has_value();
  });
  return usable ? *usable : renew();
}

Keys KeyCache::renew() {
  std::unique_lock lock(mutex_, std::defer_lock);
  const auto finish = [&] {
    if (!lock) lock.lock();
    renewing_process_ = 0;
  };
  try {
    Keys fresh = source_.fetch();
    finish();
    keep(std::move(fresh));
  } catch (const Error& error) {
    finish();
    if (error.code() == ErrorCode::Cancelled) throw;
    if (time_now() >= keys_.expiration.value_or(Time::min())) {
      fail(error.code() == ErrorCode::Network ? ErrorCode::Network : ErrorCode::AccessDenied,
           "{}: cannot get credentials from {}: {}", place_, source_.name, error.what());
    }
    keep(keys_);
  } catch (...) {
    finish();
    throw;
  }
  return keys_;
}

// The margins shrink with the time that is left, so short-lived keys are not fetched for each
// request.
void KeyCache::keep(Keys keys) {
  keys_ = std::move(keys);
  renew_at_ = good_until_ = Time::max();
  if (!keys_.expiration) return;
  const Time now = time_now();
  const Time::duration left = *keys_.expiration - now;
  renew_at_ = std::max(*keys_.expiration - std::min(left / 2, kRenewalLead), now + kShortestKeep);
  good_until_ = *keys_.expiration - std::min(left / 4, kTransitTime);
}

}  // namespace loadstone::remote::aws
