// Open files, on any Unix system.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "io/system/posix/posix.h"

namespace loadstone::io::system {
namespace {

/// macOS refuses to move 2 GiB in one call.
constexpr std::size_t kLongestTransfer = std::size_t{1} << 30U;

Handle open_to_read(const Path& path, OpenFor purpose) {
  const Handle file = open_with_flags(path, O_RDONLY | O_NONBLOCK);
  if (file == kNoHandle) return kNoHandle;
  const int descriptor = descriptor_of(file);
  // Only sockets and pipes should heed O_NONBLOCK, but some FUSE file systems do too.
  fcntl(descriptor, F_SETFL, 0);
  if (purpose == OpenFor::SequentialReading) expect_sequential_reads(descriptor);
  return purpose != OpenFor::DirectReading || bypass_page_cache(descriptor) ? file : abandon(file);
}

Status to_status(const struct stat& status) {
#ifdef __APPLE__
  const timespec modified = status.st_mtimespec;
#else
  const timespec modified = status.st_mtim;
#endif
  const auto nanoseconds = static_cast<std::uint64_t>(modified.tv_sec) * 1'000'000'000U +
                           static_cast<std::uint64_t>(modified.tv_nsec);
  Kind kind = Kind::Other;
  if (S_ISREG(status.st_mode)) kind = Kind::File;
  if (S_ISDIR(status.st_mode)) kind = Kind::Folder;
  if (S_ISLNK(status.st_mode)) kind = Kind::Link;
  return {kind, static_cast<std::uint64_t>(status.st_dev), status.st_ino,
          static_cast<std::uint64_t>(status.st_size), static_cast<std::int64_t>(nanoseconds)};
}

Handle try_lock(Handle file) {
  if (file == kNoHandle || flock(descriptor_of(file), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno != EWOULDBLOCK) errno = ENOLCK;
  return abandon(file);
}

}  // namespace

Handle open_with_flags(const Path& path, int flags) {
  return uninterrupted([&] { return ::open(path.c_str(), flags | O_CLOEXEC, 0666); });
}

Handle abandon(Handle file) noexcept {
  const int cause = errno;
  close(file);
  errno = cause;
  return kNoHandle;
}

Handle open(const Path& path, OpenFor purpose) {
  switch (purpose) {
    case OpenFor::Writing:
      return open_with_flags(path, O_WRONLY);
    case OpenFor::WritingOrCreating:
      return open_with_flags(path, O_WRONLY | O_CREAT);
    case OpenFor::Creating:
      return open_with_flags(path, O_WRONLY | O_CREAT | O_EXCL);
    default:
      return open_to_read(path, purpose);
  }
}

bool close(Handle file) noexcept { return ::close(descriptor_of(file)) == 0 || errno == EINTR; }

// A new descriptor has the lowest free number, so all those below it are in use.
bool is_near_handle_limit(Handle file) {
  constexpr std::uint64_t kEnoughSpare = 512;
  const std::uint64_t limit = descriptor_limit();
  return static_cast<std::uint64_t>(file) >= limit - std::min(kEnoughSpare, limit / 4 * 3);
}

std::int64_t read_at(Handle file, std::uint64_t offset, std::span<std::byte> out) {
  return uninterrupted([&] {
    return pread(descriptor_of(file), out.data(), std::min(out.size(), kLongestTransfer),
                 static_cast<off_t>(offset));
  });
}

std::int64_t read_at(Handle file, std::uint64_t offset, std::span<std::byte> first,
                     std::span<std::byte> second) {
  const std::array<iovec, 2> parts{{{first.data(), first.size()}, {second.data(), second.size()}}};
  return uninterrupted([&] {
    return preadv(descriptor_of(file), parts.data(), parts.size(), static_cast<off_t>(offset));
  });
}

std::int64_t write_at(Handle file, std::uint64_t offset, std::span<const std::byte> bytes) {
  return uninterrupted([&] {
    return pwrite(descriptor_of(file), bytes.data(), std::min(bytes.size(), kLongestTransfer),
                  static_cast<off_t>(offset));
  });
}

// A file system without owners or modes refuses these calls, and then there is nothing to keep.
void inherit_permissions(Handle file, const Path& old) {
  struct stat status{};
  if (lstat(old.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  if (fchown(descriptor_of(file), status.st_uid, status.st_gid) != 0) {
    std::ignore = fchown(descriptor_of(file), static_cast<uid_t>(-1), status.st_gid);
  }
  fchmod(descriptor_of(file), status.st_mode & 0777U);
}

std::optional<Status> status_of(Handle file) noexcept {
  struct stat status{};
  if (fstat(descriptor_of(file), &status) != 0) return std::nullopt;
  return to_status(status);
}

std::optional<Status> status_of(const Path& path, Links links) noexcept {
  struct stat status{};
  if ((links == Links::Follow ? stat(path.c_str(), &status) : lstat(path.c_str(), &status)) != 0)
    return std::nullopt;
  return to_status(status);
}

Handle try_lock_file(const Path& file) { return try_lock(open_with_flags(file, O_RDWR | O_CREAT)); }

Handle try_lock_folder(const Path& folder) {
  return try_lock(open_with_flags(folder, O_RDONLY | O_DIRECTORY));
}

}  // namespace loadstone::io::system
