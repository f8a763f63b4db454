#pragma once

#include "loadstone/stop.h"

namespace loadstone::cli {

/// While this lives, Ctrl-C and its like stop this thread's call into the library. If one
/// arrived, the destructor kills the process by that signal, so a shell loop around it ends too.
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
  StopCheck check_;
  bool is_deferring_ = false;
};

}  // namespace loadstone::cli
