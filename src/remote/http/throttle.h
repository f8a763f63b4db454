#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>

namespace loadstone::remote {

/// Limits the requests in flight to one origin, once that has pushed back. The limit falls to what
/// the server was serving at that moment. It then grows with each success, and slowly once growing
/// has met pushback too. Safe to share between threads.
class Throttle {
 public:
  using Clock = std::chrono::steady_clock;

  enum class Outcome : std::uint8_t {
    Other,
    Success,
    Pushback,  ///< A 503, a 429, or a transfer that was refused or went wrong.
    Timeout,
  };

  /// One request's place among those in flight.
  class Turn {
   public:
    /// Waits for room. Throws `Cancelled` if the thread's `StopScope` ends that wait.
    explicit Turn(Throttle& throttle);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    void ends_in(Outcome outcome) noexcept { outcome_ = outcome; }

   private:
    Throttle& throttle_;
    Outcome outcome_ = Outcome::Other;
  };

  /// When a request to this origin last ended in success.
  Clock::time_point last_success() const;

 private:
  void adapt_to(Outcome outcome);

  struct Limit {
    std::size_t requests = 0;
    std::size_t successes = 0;  ///< Since it last changed.
    bool has_grown = false;
    bool grows_slowly = false;
  };

  mutable std::mutex mutex_;
  std::condition_variable has_room_;
  std::size_t in_flight_ = 0;
  std::optional<Limit> limit_;
  Clock::time_point last_success_;
  Clock::time_point last_pushback_;
};

}  // namespace loadstone::remote
