#pragma once

#include <functional>
#include <memory>

#include "loadstone/cxx20.h"
#include "loadstone/export.h"

namespace loadstone {

/// Stops any call that this thread makes while it lives, whether or not the call takes a
/// `std::stop_token`. A view that fetches a config from a server is one that takes none.
///
/// During long work and long waits the library calls `should_stop` on this thread, between once and
/// 40 times a second. After it has returned true, calls end with `ErrorCode::Cancelled`. It must
/// not throw, and must not use the object whose call it interrupts.
class LOADSTONE_API StopCheck {
 public:
  explicit StopCheck(std::function<bool()> should_stop);
  StopCheck(const StopCheck&) = delete;
  StopCheck& operator=(const StopCheck&) = delete;
  ~StopCheck();

  class State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace loadstone
