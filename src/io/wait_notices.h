#pragma once

#include <chrono>
#include <mutex>
#include <string>
#include <vector>

#include "loadstone/options.h"

// How the notice of a long wait, for a server or a lock, gets from the thread that waits to the
// callback of the thread that called the library.

namespace loadstone::io {

struct WaitNotice {
  std::string message;
  std::chrono::steady_clock::time_point end;  ///< When the wait will be over.
};

/// Collects the notices of a group of workers for the thread that leads them. Workers that meet the
/// same rate limit wait together, which makes one notice. Safe to share between threads.
class WaitRelay {
 public:
  void post(const WaitNotice& notice);
  /// Announces on this thread the waits that are still going on.
  void pass_on();

 private:
  std::mutex mutex_;
  std::vector<WaitNotice> pending_;
  std::chrono::steady_clock::time_point latest_end_;
};

/// While it lives, it takes the notices of this thread's waits. Its argument must outlive it.
class WaitScope {
 public:
  /// An empty callback leaves the notices to the scope around this one.
  explicit WaitScope(const WarningCallback& on_warning);
  explicit WaitScope(WarningCallback&&) = delete;
  explicit WaitScope(WaitRelay& relay);
  WaitScope(const WaitScope&) = delete;
  WaitScope& operator=(const WaitScope&) = delete;
  ~WaitScope();

  /// Does nothing outside any scope. It throws what the callback throws.
  static void announce(const WaitNotice& notice);

 private:
  const WaitScope* outer_;
  const WarningCallback* on_warning_ = nullptr;
  WaitRelay* relay_ = nullptr;
};

}  // namespace loadstone::io
