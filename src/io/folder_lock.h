#pragma once

#include <chrono>

#include "io/descriptor.h"

// Locks between processes that write to one folder. The kernel's are trusted only on a local file
// system: on Lustre, GPFS and some NFS mounts, every host may get the same lock at once.

namespace loadstone::io {

/// The kernel's advisory lock, held while the descriptor is open, and so never by a dead process.
/// None if the file system has no locks, or if someone still holds it after `patience`. The wait
/// can be stopped.
Descriptor lock_folder(const Path& folder,
                       std::chrono::milliseconds patience = std::chrono::milliseconds::max());

/// Whether the process that made this folder, and locked it, has gone. Where the lock cannot tell,
/// that is assumed once nothing in the folder has changed for a day.
bool is_abandoned(const Path& folder);

/// Keeps others out of a short series of renames in one folder, on any file system.
class FolderLock {
 public:
  /// Where the kernel's locks are not trusted, the lock is to have made `marker`, an empty folder
  /// within the one to lock. A marker that is five minutes old is taken to be a dead process's.
  explicit FolderLock(const Path& marker);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  Descriptor kernels_lock_;
  Path marker_;  // Empty unless it is the lock.
};

}  // namespace loadstone::io
