#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <system_error>
#include <thread>
#include <vector>

#include "io/remote_source.h"

namespace loadstone::remote {

/// Calls `prepare(i)` for each `i` below `count`, many at once. A failure ends it in silence: the
/// work that was being prepared for meets that failure again, and reports it.
template <class Prepare>
void overlap(std::size_t count, Prepare prepare) {
  std::atomic<std::size_t> next = 0;
  const auto serve = [&, stop = io::StopScope::current()] {
    const io::StopScope scope(stop);
    try {
      for (std::size_t i = next++; i < count; i = next++) prepare(i);
    } catch (...) {
      next = count;
    }
  };
  std::vector<std::jthread> threads;
  try {
    while (threads.size() + 1 < std::min<std::size_t>(count, io::kConnections))
      threads.emplace_back(serve);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
  }
  serve();
}

}  // namespace loadstone::remote
