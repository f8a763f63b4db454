#include "remote/http/read_ahead.h"

#include <algorithm>

#include "io/remote_source.h"

namespace loadstone::remote {

void ReadAhead::forget(const Source& file) {
  const std::lock_guard lock(mutex_);
  runs_.remove_if([&](const Run& run) { return run.file == &file; });
}

void ReadAhead::read(const Source& file, std::uint64_t offset, std::span<std::byte> out,
                     const Fetch& fetch) {
  constexpr std::size_t kMostRuns = 2 * std::size_t{io::kConnections};
  std::list<Run> taken;
  {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(runs_, [&](const Run& run) {
      return run.file == &file && offset <= run.end && run.end - offset <= run.last.size();
    });
    if (found != runs_.end()) taken.splice(taken.end(), runs_, found);
  }
  if (taken.empty()) {
    fetch(offset, out);
    taken.push_back({&file, out.size(), offset + out.size()});
  } else {
    Run& run = taken.front();
    const std::span held = std::span(run.last).last(run.end - offset);
    const std::size_t served = std::min(held.size(), out.size());
    std::copy_n(held.begin(), served, out.begin());
    if (const std::span rest = out.subspan(served); !rest.empty()) {
      const std::uint64_t ahead = std::clamp<std::uint64_t>(run.length / 2, 32 * kKiB, kMiB);
      run.last.resize(std::min(std::max<std::uint64_t>(rest.size(), ahead), file.size() - run.end));
      fetch(run.end, run.last);
      std::copy_n(run.last.begin(), rest.size(), rest.begin());
      run.end += run.last.size();
      run.length += run.last.size();
    }
  }
  const std::lock_guard lock(mutex_);
  runs_.splice(runs_.begin(), taken);
  if (runs_.size() > kMostRuns) runs_.pop_back();
}

}  // namespace loadstone::remote
