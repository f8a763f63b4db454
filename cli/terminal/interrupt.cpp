#include "terminal/interrupt.h"

#include <utility>

#include "io/system/console.h"
#include "loadstone/error.h"
#include "terminal/console.h"

namespace loadstone::cli {

SignalWatch::SignalWatch() : check_(io::system::is_interrupted) {}

void SignalWatch::defer_signals() {
  if (!std::exchange(is_deferring_, true)) io::system::defer_interrupts();
}

void SignalWatch::check() {
  if (io::system::is_interrupted()) throw Error(ErrorCode::Cancelled, "cancelled");
}

SignalWatch::~SignalWatch() {
  if (!is_deferring_) return;
  show_status("");
  io::system::resume_interrupts();
}

}  // namespace loadstone::cli
