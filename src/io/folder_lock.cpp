#include "io/folder_lock.h"

#include <algorithm>
#include <cerrno>
#include <functional>
#include <utility>

#include "core/stop.h"
#include "io/folder.h"
#include "io/wait_notices.h"

namespace loadstone::io {
namespace {

using namespace std::chrono_literals;

/// Calls `try_lock` until it gives true or `patience` has passed. A long wait is announced.
void wait_for_folder(const Path& folder, std::chrono::milliseconds patience,
                     const std::function<bool()>& try_lock) {
  const auto start = std::chrono::steady_clock::now();
  bool is_announced = false;
  wait_for_lock([&] {
    if (try_lock()) return true;
    const auto now = std::chrono::steady_clock::now();
    if (now - start > 5s && !std::exchange(is_announced, true)) {
      WaitScope::announce({folder.text() + ": waiting for another process's lock on it", now});
    }
    return std::chrono::duration_cast<std::chrono::milliseconds>(now - start) >= patience;
  });
}

/// Whether holding `lock` on `folder` shows that nobody else does.
bool excludes_others(const Descriptor& lock, const Path& folder) {
  return lock && system::is_on_local_file_system(folder) && !lock_folder(folder, 0ms);
}

bool has_rested(const Path& path, std::chrono::seconds time) {
  const std::optional<system::Status> status = system::status_of(path, system::Links::Keep);
  return status && is_older_than(*status, time);
}

}  // namespace

Descriptor lock_folder(const Path& folder, std::chrono::milliseconds patience) {
  Descriptor lock;
  wait_for_folder(folder, patience, [&] {
    lock = Descriptor(system::try_lock_folder(folder));
    return lock || errno != EWOULDBLOCK;
  });
  return lock;
}

bool is_abandoned(const Path& folder) {
  const Descriptor lock(system::try_lock_folder(folder));
  if (!lock && errno != ENOLCK) return false;
  if (excludes_others(lock, folder)) return true;
  return has_rested(folder, 24h) &&
         std::ranges::all_of(list_folder(folder).files, [&](const std::string& name) {
           return has_rested(folder / name, 24h);
         });
}

FolderLock::FolderLock(const Path& marker) : kernels_lock_(lock_folder(marker.parent_path())) {
  if (excludes_others(kernels_lock_, marker.parent_path())) return;
  marker_ = marker;
  wait_for_folder(marker, std::chrono::milliseconds::max(), [&] {
    if (system::make_folder(marker)) return true;
    if (errno != EEXIST) fail_system(marker.text(), "make the folder", errno);
    // Hosts' clocks may differ by a minute or two.
    if (has_rested(marker, 5min)) discard_if_empty(marker);
    return false;
  });
}

FolderLock::~FolderLock() {
  if (!marker_.empty()) discard_if_empty(marker_);
}

}  // namespace loadstone::io
