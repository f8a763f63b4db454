#pragma once

#include <chrono>
#include <string>

#include "loadstone/stop.h"
#include "values.h"

namespace loadstone::capi {

/// Gives `opener(path, options)`. While that takes long, the options' `progress` is asked whether
/// to go on.
template <class Opener>
auto open_stoppably(const std::string& path, const loadstone_open_options* given, Opener opener) {
  const loadstone_open_options c = taken(given);
  const StopCheck check([&] { return c.progress != nullptr && c.progress(c.user, 0, 0) != 0; });
  return opener(path, to_options(given));
}

/// Gives `work(options)`. While that reports no progress, as when a server stalls over a config,
/// its latest report is repeated, so that the callback can stop it.
template <class Options, class Work>
auto run_stoppably(Options options, Work work) {
  using Clock = std::chrono::steady_clock;
  if (!options.progress) return work(options);
  constexpr std::chrono::milliseconds kLongestSilence{250};
  const ProgressCallback report = std::move(options.progress);
  Progress latest{0, 1};
  Clock::time_point reported_at = Clock::now();
  options.progress = [&](const Progress& progress) {
    latest = progress;
    reported_at = Clock::time_point::max() - kLongestSilence;  // The callback may call the library.
    report(progress);
    reported_at = Clock::now();
  };
  const StopCheck check([&] {
    try {
      if (Clock::now() >= reported_at + kLongestSilence) options.progress(latest);
      return false;
    } catch (const Error&) {
      return true;
    }
  });
  return work(options);
}

}  // namespace loadstone::capi
