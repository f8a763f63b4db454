#include "terminal/interrupt.h"

#include <pthread.h>

#include <csignal>
#include <thread>

#include "terminal/console.h"

namespace loadstone::cli {
namespace {

/// Wakes the watching thread when the work is over. By default it does nothing else.
constexpr int kWakeSignal = SIGURG;

sigset_t watched_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, kWakeSignal);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  return signals;
}

/// A thread waits for the signals, because a handler may not call `request_stop`.
class SignalWatch {
 public:
  SignalWatch() {
    pthread_sigmask(SIG_BLOCK, &signals_, &previous_mask_);
    watcher_ = std::jthread([this](const std::stop_token& over) {
      int signal = kWakeSignal;
      while (signal == kWakeSignal && !over.stop_requested()) sigwait(&signals_, &signal);
      if (signal == kWakeSignal) return;
      received_ = signal;
      stop_.request_stop();
    });
  }
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;

  ~SignalWatch() {
    watcher_.request_stop();
    pthread_kill(watcher_.native_handle(), kWakeSignal);
    watcher_.join();
    show_status("");
    pthread_sigmask(SIG_SETMASK, &previous_mask_, nullptr);
    if (received_ != 0) std::raise(received_);
  }

  std::stop_token token() const { return stop_.get_token(); }

 private:
  sigset_t signals_ = watched_signals();
  sigset_t previous_mask_{};
  int received_ = 0;
  std::stop_source stop_;
  std::jthread watcher_;
};

}  // namespace

void run_interruptibly(const std::function<void(std::stop_token)>& work) {
  const SignalWatch watch;
  work(watch.token());
}

}  // namespace loadstone::cli
