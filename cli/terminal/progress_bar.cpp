#include "terminal/progress_bar.h"

#include <fmt/format.h>

#include <chrono>
#include <utility>

#include "terminal/console.h"
#include "terminal/text.h"

namespace loadstone::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kRedrawInterval = std::chrono::milliseconds(100);
constexpr std::size_t kBarWidth = 30;

void draw(const std::string& label, const Progress& progress) {
  const double share = static_cast<double>(progress.done) / static_cast<double>(progress.total);
  const std::string filled(static_cast<std::size_t>(share * kBarWidth), '#');
  const std::string line = fmt::format("{} [{:-<{}}] {:3}%  {:>7} of {}", label, filled, kBarWidth,
                                       static_cast<int>(share * 100), size_text(progress.done),
                                       size_text(progress.total));
  // A line that wraps cannot be drawn over.
  show_status(line.substr(0, status_line_width() - 1));
}

}  // namespace

ProgressCallback progress_bar(std::string label) {
  if (!has_status_line()) return {};
  return [label = std::move(label), due = Clock::time_point()](const Progress& progress) mutable {
    if (progress.total == 0 || (Clock::now() < due && progress.done < progress.total)) return;
    due = Clock::now() + kRedrawInterval;
    draw(label, progress);
  };
}

}  // namespace loadstone::cli
