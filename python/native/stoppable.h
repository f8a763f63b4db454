#pragma once

#include <chrono>
#include <future>
#include <stop_token>

#include "gil.h"

namespace loadstone::python {

/// Calls `work(stop_token)` on a thread of its own, since it may wait for a server and call nothing
/// back. Meanwhile this thread handles signals and calls `poll` with the GIL; an exception from
/// either stops the work.
template <class Work, class Poll>
auto run_stoppably(Work work, Poll poll) {
  const NoGil released;
  std::stop_source stop;
  auto result = std::async(std::launch::async, work, stop.get_token());
  try {
    while (result.wait_for(std::chrono::milliseconds(25)) != std::future_status::ready) {
      const Gil gil;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      poll();
    }
  } catch (...) {
    stop.request_stop();
    throw;
  }
  return result.get();
}

}  // namespace loadstone::python
