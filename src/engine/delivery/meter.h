#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <utility>

#include "core/align.h"
#include "core/stop.h"
#include "loadstone/error.h"
#include "loadstone/options.h"

namespace loadstone::engine {

/// Reports progress and looks for cancellation, on the thread that called the library.
class Meter {
 public:
  Meter(ProgressCallback callback, std::stop_token stop, std::uint64_t total)
      : callback_(std::move(callback)), stop_(std::move(stop)), total_(total) {}

  void check_stop() const {
    if (stop_.stop_requested()) throw Error(ErrorCode::Cancelled, "cancelled");
    loadstone::check_stop();
  }

  /// Reports only a step that is worth showing.
  void advance_to(std::uint64_t done) {
    check_stop();
    if (!reported_ || done >= *reported_ + kMiB || (done == total_ && *reported_ != total_)) {
      report(done);
    }
  }

  /// Reports even if nothing has moved, so that the callback can stop a delivery that has stalled.
  void report(std::uint64_t done) {
    reported_ = done;
    if (callback_) callback_({done, total_});
    check_stop();
  }

 private:
  ProgressCallback callback_;
  std::stop_token stop_;
  std::uint64_t total_;
  std::optional<std::uint64_t> reported_;
};

}  // namespace loadstone::engine
