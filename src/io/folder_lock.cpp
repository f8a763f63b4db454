#include "io/folder_lock.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <ctime>
#include <functional>
#include <utility>

#include "core/stop.h"
#include "io/folder.h"
#include "io/wait_notices.h"

namespace loadstone::io {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

/// Calls `try_lock` until it gives true or `patience` has passed. A long wait is announced.
void wait_for_folder(const fs::path& folder, std::chrono::milliseconds patience,
                     const std::function<bool()>& try_lock) {
  const auto start = std::chrono::steady_clock::now();
  bool is_announced = false;
  wait_for_lock([&] {
    if (try_lock()) return true;
    const auto now = std::chrono::steady_clock::now();
    if (now - start > 5s && !std::exchange(is_announced, true)) {
      WaitScope::announce({folder.native() + ": waiting for another process's lock on it", now});
    }
    return std::chrono::duration_cast<std::chrono::milliseconds>(now - start) >= patience;
  });
}

bool is_on_local_file_system(const Descriptor& file) {
  constexpr std::uint32_t kZfs = 0x2FC12FC1;
  constexpr auto kLocal = std::to_array<std::uint32_t>(
      {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, kZfs, TMPFS_MAGIC,
       OVERLAYFS_SUPER_MAGIC, MSDOS_SUPER_MAGIC, EXFAT_SUPER_MAGIC});
  struct statfs status{};
  return fstatfs(file.get(), &status) == 0 &&
         std::ranges::count(kLocal, static_cast<std::uint32_t>(status.f_type)) != 0;
}

/// Whether holding `lock` on `folder` shows that nobody else does.
bool excludes_others(const Descriptor& lock, const fs::path& folder) {
  return lock && is_on_local_file_system(lock) && !lock_folder(folder, 0ms);
}

bool changed_since(const fs::path& path, std::time_t time) {
  struct stat status{};
  return lstat(path.c_str(), &status) != 0 || status.st_mtime > time;
}

}  // namespace

Descriptor lock_folder(const fs::path& folder, std::chrono::milliseconds patience) {
  Descriptor opened = Descriptor::open(folder, O_RDONLY | O_DIRECTORY);
  bool is_held = false;
  wait_for_folder(folder, patience, [&] {
    is_held = opened && flock(opened.get(), LOCK_EX | LOCK_NB) == 0;
    return is_held || !opened || errno != EWOULDBLOCK;
  });
  return is_held ? std::move(opened) : Descriptor();
}

bool is_abandoned(const fs::path& folder) {
  const Descriptor opened = Descriptor::open(folder, O_RDONLY | O_DIRECTORY);
  if (!opened) return false;
  if (flock(opened.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK) return false;
  } else if (excludes_others(opened, folder)) {
    return true;
  }
  const std::time_t yesterday = std::time(nullptr) - std::chrono::seconds(24h).count();
  return !changed_since(folder, yesterday) &&
         std::ranges::none_of(list_folder(folder).files, [&](const std::string& name) {
           return changed_since(folder / name, yesterday);
         });
}

FolderLock::FolderLock(const fs::path& marker) : kernels_lock_(lock_folder(marker.parent_path())) {
  if (excludes_others(kernels_lock_, marker.parent_path())) return;
  marker_ = marker;
  wait_for_folder(marker, std::chrono::milliseconds::max(), [&] {
    if (mkdir(marker.c_str(), 0777) == 0) return true;
    if (errno != EEXIST) fail_system(marker.native(), "make the folder", errno);
    // Hosts' clocks may differ by a minute or two.
    const std::time_t long_ago = std::time(nullptr) - std::chrono::seconds(5min).count();
    if (!changed_since(marker, long_ago)) discard_if_empty(marker);
    return false;
  });
}

FolderLock::~FolderLock() {
  if (!marker_.empty()) discard_if_empty(marker_);
}

}  // namespace loadstone::io
