// Files and the page cache, on Linux.

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "core/align.h"
#include "io/system/posix/posix.h"

namespace loadstone::io::system {
namespace {

/// Works through an overlay and on FUSE too, and reads nothing.
std::optional<bool> is_cached_by_mincore(Handle file, std::uint64_t offset) {
  const std::size_t page = page_size();
  void* mapped = mmap(nullptr, page, PROT_NONE, MAP_PRIVATE, descriptor_of(file),
                      static_cast<off_t>(round_down(offset, page)));
  if (mapped == MAP_FAILED) return std::nullopt;
  unsigned char state = 0;
  const bool has_answered = mincore(mapped, page, &state) == 0;
  munmap(mapped, page);
  return has_answered ? std::optional((state & 1U) != 0) : std::nullopt;
}

/// Works on any user's file, if its file system allows. A miss makes the kernel fetch the page.
std::optional<bool> is_cached_by_reading(Handle file, std::uint64_t offset) {
  std::byte byte{};
  const iovec into{&byte, 1};
  if (preadv2(descriptor_of(file), &into, 1, static_cast<off_t>(offset), RWF_NOWAIT) >= 0)
    return true;
  return errno == EAGAIN ? std::optional(false) : std::nullopt;
}

/// Only a failure of the disk counts. Not every file system knows the call.
bool sync_range(Handle file, std::uint64_t offset, std::uint64_t size, unsigned flags) {
  return sync_file_range(descriptor_of(file), static_cast<off_t>(offset), static_cast<off_t>(size),
                         flags) == 0 ||
         (errno != EIO && errno != ENOSPC && errno != EDQUOT);
}

struct flock lock_on_mark(std::uint64_t number, short type) {
  struct flock lock{};
  lock.l_type = type;
  lock.l_start = static_cast<off_t>(number >> 2U);
  lock.l_len = 1;
  return lock;
}

}  // namespace

bool bypass_page_cache(int descriptor) { return fcntl(descriptor, F_SETFL, O_DIRECT) == 0; }

void expect_sequential_reads(int descriptor) {
  posix_fadvise(descriptor, 0, 0, POSIX_FADV_SEQUENTIAL);
}

bool reserve(Handle file, std::uint64_t size) {
  return fallocate(descriptor_of(file), 0, 0, static_cast<off_t>(size)) == 0 ||
         (errno != ENOSPC && errno != EDQUOT && errno != EFBIG);
}

bool sync(Handle file) { return fsync(descriptor_of(file)) == 0; }

bool is_on_local_file_system(const Path& folder) {
  constexpr std::uint32_t kZfs = 0x2FC12FC1;
  constexpr std::uint32_t kExfat = 0x2011BAB0;
  constexpr auto kLocal = std::to_array<std::uint32_t>(
      {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, kZfs, TMPFS_MAGIC,
       OVERLAYFS_SUPER_MAGIC, MSDOS_SUPER_MAGIC, kExfat});
  struct statfs status{};
  return statfs(folder.c_str(), &status) == 0 &&
         std::ranges::count(kLocal, static_cast<std::uint32_t>(status.f_type)) != 0;
}

// Only /proc can give a name to a file that has none.
Handle create_nameless(const Path& folder) {
  return status_of("/proc/self/fd") ? open_with_flags(folder, O_WRONLY | O_TMPFILE) : kNoHandle;
}

bool give_name(Handle nameless, const Path& path) {
  const std::string handle = "/proc/self/fd/" + std::to_string(nameless);
  return linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

// Where blocks cannot be shared, copy_file_range is no faster than one thread that reads beside
// one that writes.
bool share_blocks(Handle from, std::uint64_t from_offset, Handle to, std::uint64_t to_offset,
                  std::uint64_t size) {
  const file_clone_range range{from, from_offset, size, to_offset};
  return ioctl(descriptor_of(to), FICLONERANGE, &range) == 0;
}

void request_range(Handle file, std::uint64_t offset, std::size_t size) {
  constexpr std::size_t kStep = 128 * kKiB;  // The kernel may heed no more of one call.
  for (std::size_t done = 0; done < size; done += kStep) {
    posix_fadvise(descriptor_of(file), static_cast<off_t>(offset + done),
                  static_cast<off_t>(std::min(kStep, size - done)), POSIX_FADV_WILLNEED);
  }
}

bool start_write_back(Handle file, std::uint64_t offset, std::uint64_t size) {
  return sync_range(file, offset, size, SYNC_FILE_RANGE_WRITE);
}

bool wait_for_write_back(Handle file, std::uint64_t offset, std::uint64_t size) {
  return sync_range(file, offset, size, SYNC_FILE_RANGE_WAIT_BEFORE);
}

// Of a file that the process may not write, mincore calls every page cached, even past the end.
CacheProbe cache_probe_for(Handle file, std::uint64_t size) {
  const bool trusts_mincore = is_cached_by_mincore(file, size + 1024 * kMiB) == false;
  return trusts_mincore ? is_cached_by_mincore : is_cached_by_reading;
}

// A mark is a shared lock on one byte of the folder /dev, which is local on any machine. Nobody can
// lock a folder for writing, so the lock is in nobody's way. One on the marked file itself would
// be, and would go to the server of a network file system.
Handle open_mark_board() { return open_with_flags("/dev", O_RDONLY | O_DIRECTORY); }

void post_mark(Handle board, std::uint64_t number) {
  struct flock lock = lock_on_mark(number, F_RDLCK);
  fcntl(descriptor_of(board), F_OFD_SETLK, &lock);
}

bool has_mark_of_another(Handle board, std::uint64_t number) {
  struct flock lock = lock_on_mark(number, F_WRLCK);
  return fcntl(descriptor_of(board), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void remove_marks(Handle board) noexcept {
  struct flock all{};
  all.l_type = F_UNLCK;
  fcntl(descriptor_of(board), F_OFD_SETLK, &all);
}

}  // namespace loadstone::io::system
