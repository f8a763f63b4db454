#pragma once

#include <csignal>
#include <stop_token>
#include <thread>

namespace loadstone::cli {

/// While this lives, SIGINT, SIGTERM and SIGHUP become a stop request. If one arrived, the
/// destructor kills the process by that signal, once the work has cleaned up, so a shell loop
/// around it ends too. Signals that the parent ignores (nohup) stay ignored. No other thread may be
/// running when it is made.
class SignalWatch {
 public:
  explicit SignalWatch(std::stop_source stop);
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch();

 private:
  sigset_t signals_;
  sigset_t previous_mask_{};
  int received_ = 0;
  std::stop_source stop_;
  std::jthread watcher_;
};

}  // namespace loadstone::cli
