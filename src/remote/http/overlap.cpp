#include "remote/http/overlap.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <system_error>
#include <vector>

#include "core/stop.h"
#include "io/wait_notices.h"

namespace loadstone::remote {

void overlap(std::size_t count, const std::function<void(std::size_t)>& prepare, unsigned threads) {
  std::atomic<std::size_t> next = 0;
  io::WaitRelay waits;
  std::stop_source stop;
  const std::stop_callback link(StopScope::current(), [&] { stop.request_stop(); });
  const auto serve = [&] {
    const StopScope stopping(stop.get_token());
    const io::WaitScope waiting(waits);
    try {
      for (std::size_t i = next++; i < count && !stop.stop_requested(); i = next++) prepare(i);
    } catch (...) {
      next = count;
    }
  };
  std::vector<std::future<void>> workers;  // Each joins its thread when it goes.
  try {
    while (workers.size() < std::min<std::size_t>(count, threads)) {
      workers.push_back(std::async(std::launch::async, serve));
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): even no thread will do.
  }
  try {
    for (const std::future<void>& worker : workers) {
      while (worker.wait_for(kStopInterval) != std::future_status::ready) {
        check_stop();
        waits.pass_on();
      }
    }
  } catch (...) {
    stop.request_stop();
    throw;
  }
}

}  // namespace loadstone::remote
