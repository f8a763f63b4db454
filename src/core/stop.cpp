#include "core/stop.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "loadstone/error.h"
#include "loadstone/stop.h"

namespace loadstone {
namespace {

using Clock = std::chrono::steady_clock;

const std::stop_token kNoStop;
// MinGW destroys a thread's variables after it has freed them, so none may have a destructor.
thread_local const std::stop_token* thread_token = &kNoStop;
thread_local StopCheck::State* innermost_check = nullptr;
thread_local int interrupted_calls = 0;

}  // namespace

class StopCheck::State {
 public:
  explicit State(std::function<bool()> should_stop)
      : should_stop_(std::move(should_stop)),
        scope_(source_.get_token()),
        outer_(std::exchange(innermost_check, this)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { innermost_check = outer_; }

  /// Asks this check and those around it, if they are due.
  void ask() noexcept {
    if (outer_ != nullptr) outer_->ask();
    if (Clock::now() < due_) return;
    due_ = Clock::time_point::max();  // The function may itself call the library.
    ++interrupted_calls;
    const bool stops = should_stop_ && should_stop_();
    --interrupted_calls;
    if (stops) {
      source_.request_stop();
    } else {
      due_ = Clock::now() + kStopInterval;
    }
  }

 private:
  std::function<bool()> should_stop_;
  std::stop_source source_;
  StopScope scope_;
  State* outer_;
  Clock::time_point due_ = Clock::now() + kStopInterval;
};

StopCheck::StopCheck(std::function<bool()> should_stop)
    : state_(std::make_unique<State>(std::move(should_stop))) {}

StopCheck::~StopCheck() = default;

StopScope::StopScope(std::stop_token stop) : outer_(thread_token), own_(std::move(stop)) {
  if (!own_.stop_possible() || own_ == *outer_) return;
  if (outer_->stop_possible()) {
    const std::stop_source either;
    from_outer_.emplace(*outer_, Forward{either});
    from_given_.emplace(own_, Forward{either});
    own_ = either.get_token();
  }
  thread_token = &own_;
}

StopScope::~StopScope() { thread_token = outer_; }

const std::stop_token& StopScope::current() {
  if (innermost_check != nullptr) innermost_check->ask();
  return *thread_token;
}

void check_stop() {
  if (StopScope::current().stop_requested()) throw Error(ErrorCode::Cancelled, "cancelled");
}

void sleep_unless_stopped(std::chrono::milliseconds time) {
  for (const Clock::time_point end = Clock::now() + time; check_stop(), Clock::now() < end;) {
    std::this_thread::sleep_until(std::min(end, Clock::now() + kStopInterval));
  }
}

void wait_for_lock(const std::function<bool()>& try_lock) {
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(3);
  while (!try_lock()) {
    if (interrupted_calls != 0 && Clock::now() > deadline) {
      throw Error(ErrorCode::InvalidArgument,
                  "this call needs a file that the call which it interrupts is still fetching or "
                  "saving; let the signal's handler set a flag, and make the call afterwards");
    }
    sleep_unless_stopped(std::chrono::milliseconds(2));
  }
}

}  // namespace loadstone
