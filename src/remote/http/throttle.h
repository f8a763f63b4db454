#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <optional>

namespace loadstone::remote {

/// Limits the requests in flight to one origin, once that has pushed back with 503 or 429. The
/// limit falls to what the server was serving at that moment, and grows again as requests succeed.
/// Safe to share between threads.
class Throttle {
 public:
  using Clock = std::chrono::steady_clock;

  /// One request's place among those in flight.
  class Turn {
   public:
    /// Waits for room. Throws `Cancelled` if the thread's `StopScope` ends that wait.
    explicit Turn(Throttle& throttle);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    void answered_with(long status) noexcept { status_ = status; }

   private:
    Throttle& throttle_;
    long status_ = 0;
  };

  /// When a request to this origin last ended in success.
  Clock::time_point last_success() const;

 private:
  void adapt_to(long status);

  mutable std::mutex mutex_;
  std::condition_variable has_room_;
  std::size_t in_flight_ = 0;
  std::optional<std::size_t> limit_;
  std::size_t successes_at_limit_ = 0;
  Clock::time_point last_success_;
  Clock::time_point last_pushback_;
};

}  // namespace loadstone::remote
