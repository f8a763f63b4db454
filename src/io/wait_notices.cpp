#include "io/wait_notices.h"

#include <utility>

namespace loadstone::io {
namespace {

thread_local const WaitScope* innermost_wait_scope = nullptr;

/// Waits that end this close together are taken to be one. It is less than any announced wait.
constexpr std::chrono::seconds kSameWait(3);

}  // namespace

void WaitRelay::post(const WaitNotice& notice) {
  const std::lock_guard lock(mutex_);
  if (notice.end < latest_end_ + kSameWait) return;
  latest_end_ = notice.end;
  pending_.push_back(notice);
}

void WaitRelay::pass_on() {
  std::unique_lock lock(mutex_);
  const std::vector<WaitNotice> notices = std::exchange(pending_, {});
  lock.unlock();
  for (const WaitNotice& notice : notices) {
    const auto time_left = notice.end - std::chrono::steady_clock::now();
    if (time_left > std::chrono::seconds(1)) WaitScope::announce(notice);
  }
}

WaitScope::WaitScope(const WarningCallback& on_warning)
    : outer_(innermost_wait_scope), on_warning_(&on_warning) {
  if (on_warning) innermost_wait_scope = this;
}

WaitScope::WaitScope(WaitRelay& relay)
    : outer_(std::exchange(innermost_wait_scope, this)), relay_(&relay) {}

WaitScope::~WaitScope() { innermost_wait_scope = outer_; }

void WaitScope::announce(const WaitNotice& notice) {
  const WaitScope* scope = innermost_wait_scope;
  if (scope == nullptr) return;
  if (scope->relay_ != nullptr) return scope->relay_->post(notice);
  (*scope->on_warning_)({WarningCode::Waiting, notice.message});
}

}  // namespace loadstone::io
