#pragma once

#include <array>
#include <csignal>

#include "loadstone/stop.h"

namespace loadstone::cli {

/// While this lives, SIGINT, SIGTERM and SIGHUP stop this thread's call into the library. If one
/// arrived, the destructor kills the process by that signal, so a shell loop around it ends too.
/// Signals that the parent ignores (nohup) stay ignored.
class SignalWatch {
 public:
  SignalWatch();
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch();

  /// From now on a signal waits until the work has cleaned up. Before, it kills at once.
  void defer_signals();
  /// Throws `Cancelled` if a signal has arrived.
  static void check();

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP};

  StopCheck check_;
  bool is_deferring_ = false;
  std::array<struct sigaction, kSignals.size()> previous_{};
};

}  // namespace loadstone::cli
