#include "terminal/progress_bar.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <optional>
#include <utility>

#include "terminal/console.h"
#include "terminal/text.h"

namespace loadstone::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kRedrawInterval = std::chrono::milliseconds(100);
constexpr std::size_t kWidestBar = 30;
constexpr std::size_t kNarrowestBar = 5;
/// Of `[] 100%  1.19 GB of 1.19 GB, 1.23 GB/s, 10 min 10 s left`, so that the bar keeps its width.
constexpr std::size_t kRoomForFigures = 58;

class ProgressBar {
 public:
  explicit ProgressBar(std::string label) : label_(std::move(label)) {}

  void operator()(const Progress& progress) {
    const Clock::time_point now = Clock::now();
    if (!start_) start_ = {now, progress.done};
    if (progress.total == 0 || (now < due_ && progress.done < progress.total)) return;
    due_ = now + kRedrawInterval;

    // A line that wraps cannot be drawn over.
    const std::size_t room = status_line_width() - 1;
    const std::size_t width = std::clamp(room - std::min(room, label_.size() + kRoomForFigures),
                                         kNarrowestBar, kWidestBar);
    const double share = static_cast<double>(progress.done) / static_cast<double>(progress.total);
    const std::string filled(static_cast<std::size_t>(share * static_cast<double>(width)), '#');
    const std::string line = fmt::format("{} [{:-<{}}] {:3}%  {:>7} of {}{}", label_, filled, width,
                                         static_cast<int>(share * 100), size_text(progress.done),
                                         size_text(progress.total), pace(progress, now));
    show_status(line.substr(0, room));
  }

 private:
  struct Start {
    Clock::time_point time;
    std::uint64_t done;  ///< A download that goes on from where it stopped has some bytes already.
  };

  /// The mean rate since the first report, and the time left at that rate.
  std::string pace(const Progress& progress, Clock::time_point now) const {
    const double seconds = std::chrono::duration<double>(now - start_->time).count();
    if (progress.done <= start_->done || seconds <= 0) return "";
    const double rate = static_cast<double>(progress.done - start_->done) / seconds;
    const double left = std::ceil(static_cast<double>(progress.total - progress.done) / rate);
    return fmt::format(", {}/s, {} left", size_text(static_cast<std::uint64_t>(rate)),
                       left < 10 ? fmt::format("{} s", left) : duration_text(left));
  }

  std::string label_;
  std::optional<Start> start_;
  Clock::time_point due_{};
};

}  // namespace

ProgressCallback progress_bar(std::string label) {
  return has_status_line() ? ProgressBar(std::move(label)) : ProgressCallback();
}

}  // namespace loadstone::cli
