#include "terminal/interrupt.h"

#include <atomic>
#include <utility>

#include "loadstone/error.h"
#include "terminal/console.h"

namespace loadstone::cli {
namespace {

std::atomic<int> received_signal = 0;

void note_signal(int signal) { received_signal = signal; }

}  // namespace

SignalWatch::SignalWatch() : check_([] { return received_signal != 0; }) {}

void SignalWatch::defer_signals() {
  if (std::exchange(is_deferring_, true)) return;
  struct sigaction noting{};
  noting.sa_handler = note_signal;
  noting.sa_flags = SA_RESTART;
  for (std::size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals[i], nullptr, &previous_[i]);
    if (previous_[i].sa_handler != SIG_IGN) sigaction(kSignals[i], &noting, nullptr);
  }
}

void SignalWatch::check() {
  if (received_signal != 0) throw Error(ErrorCode::Cancelled, "cancelled");
}

SignalWatch::~SignalWatch() {
  if (!is_deferring_) return;
  show_status("");
  for (std::size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &previous_[i], nullptr);
  if (received_signal != 0) std::raise(received_signal);
}

}  // namespace loadstone::cli
