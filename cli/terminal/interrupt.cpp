#include "terminal/interrupt.h"

#include <pthread.h>

#include <utility>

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

}  // namespace

// A thread waits for the signals, because a handler may not call `request_stop`.
SignalWatch::SignalWatch(std::stop_source stop)
    : signals_(watched_signals()), stop_(std::move(stop)) {
  pthread_sigmask(SIG_BLOCK, &signals_, &previous_mask_);
  watcher_ = std::jthread([this](const std::stop_token& over) {
    int signal = kWakeSignal;
    while (signal == kWakeSignal && !over.stop_requested()) sigwait(&signals_, &signal);
    if (signal == kWakeSignal) return;
    received_ = signal;
    stop_.request_stop();
  });
}

SignalWatch::~SignalWatch() {
  watcher_.request_stop();
  pthread_kill(watcher_.native_handle(), kWakeSignal);
  watcher_.join();
  show_status("");
  pthread_sigmask(SIG_SETMASK, &previous_mask_, nullptr);
  if (received_ != 0) std::raise(received_);
}

}  // namespace loadstone::cli
