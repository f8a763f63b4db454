#include "io/file_sink.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <re2/re2.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <tuple>

#include "core/align.h"
#include "core/messages.h"
#include "io/folder.h"

namespace loadstone {
namespace io {

namespace fs = std::filesystem;

namespace {

/// True of `/dev/stdout`, even where that is a regular file, and of any link to it.
bool leads_to_descriptor(fs::path path) {
  constexpr int kMostLinks = 40;
  static const RE2 descriptors(R"(/dev/fd|/proc/\d+(/task/\d+)?/fd)");
  std::error_code error;
  for (int links = 0; links < kMostLinks && !error; ++links) {
    const fs::path folder = fs::canonical(absolute_path(path).parent_path(), error);
    if (RE2::FullMatch(folder.native(), descriptors)) return true;
    if (!error) path = folder / fs::read_symlink(path, error);
  }
  return false;
}

}  // namespace

void require_replaceable(const fs::path& path) {
  if (entry_exists(path) && leads_to_descriptor(path)) {
    fail(ErrorCode::Io,
         "{}: not a regular file, but an open descriptor; save to a stream to write to one",
         path.native());
  }
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) {
    if (errno == ENAMETOOLONG) fail_system(path.native(), "create", errno);
    return;
  }
  if (S_ISDIR(status.st_mode)) fail_system(path.native(), "replace", EISDIR);
  if (!S_ISREG(status.st_mode)) {
    fail(ErrorCode::Io, "{}: not a regular file; save to a stream to write to a pipe or a device",
         path.native());
  }
}

void require_removable(const fs::path& path) {
  struct stat file{};
  struct stat folder{};
  const uid_t user = geteuid();
  if (user != 0 && lstat(path.c_str(), &file) == 0 && file.st_uid != user &&
      stat(absolute_path(path).parent_path().c_str(), &folder) == 0 &&
      (folder.st_mode & S_ISVTX) != 0 && folder.st_uid != user) {
    fail_system(path.native(), "replace", EPERM);
  }
}

void require_writable(const fs::path& folder, std::uint64_t bytes) {
  fs::path existing = absolute_path(folder);
  while (!entry_exists(existing)) existing = existing.parent_path();
  const fs::path name = ".loadstone-" + unique_suffix();
  try {
    const FileSink never_committed(existing / name, {.sync = false});
  } catch (const Error& error) {
    fail_system(folder.empty() ? "." : folder.native(), "write in it", error.system_code());
  }
  std::error_code unknown;
  const fs::space_info space = fs::space(existing, unknown);
  // Some file systems in user space report no size at all. Root may use the reserved blocks too.
  const std::uint64_t room = geteuid() == 0 ? space.free : space.available;
  if (unknown || space.capacity == 0 || bytes <= room) return;
  fail_system(existing.native(),
              fmt::format("write {} bytes where {} are free", grouped(bytes), grouped(room)),
              ENOSPC);
}

FileSink::FileSink(const fs::path& path, Options options)
    : path_(absolute_path(path)), options_(std::move(options)) {
  if (options_.stands_for.empty()) options_.stands_for = path;
  require_replaceable(options_.stands_for);
  create();
  inherit_permissions();  // Nothing may throw now, or a named file would stay.
}

FileSink::~FileSink() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

fs::path FileSink::temporary_name() const {
  return path_.parent_path() / fmt::format(".loadstone-{}.tmp", unique_suffix());
}

void FileSink::create() {
#ifdef O_TMPFILE
  // Only /proc can give a name to a file that has none.
  if (is_folder("/proc/self/fd"))
    file_ = Descriptor::open(path_.parent_path(), O_WRONLY | O_TMPFILE);
  if (file_) return;
#endif
  fs::path named = temporary_name();
  file_ = Descriptor::open(named, O_WRONLY | O_CREAT | O_EXCL);
  if (!file_) fail_system(options_.stands_for.native(), "create", errno);
  temporary_ = std::move(named);
}

// Before any data is written, so that a private file is never readable by others. A file system
// without owners or modes refuses these calls, and then there is nothing to keep.
void FileSink::inherit_permissions() {
  struct stat old{};
  if (lstat(options_.stands_for.c_str(), &old) != 0 || !S_ISREG(old.st_mode)) return;
  if (fchown(file_.get(), old.st_uid, old.st_gid) != 0) {
    std::ignore = fchown(file_.get(), static_cast<uid_t>(-1), old.st_gid);
  }
  fchmod(file_.get(), old.st_mode & 0777U);
}

// A full disk shows at once, and the writes need not allocate blocks one by one.
void FileSink::reserve([[maybe_unused]] std::uint64_t size) {
#ifdef __linux__
  if (size == 0 || fallocate(file_.get(), 0, 0, static_cast<off_t>(size)) == 0) return;
  if (const int code = errno; code == ENOSPC || code == EDQUOT || code == EFBIG) {
    fail_system(name(), fmt::format("reserve {} bytes", grouped(size)), code);
  }
#endif
}

void FileSink::write(std::uint64_t offset, std::span<const std::byte> bytes) {
  unsynced_ += bytes.size();
  file_.write(options_.stands_for.native(), offset, bytes);
  if (options_.sync) write_back_steadily(offset + bytes.size());
}

// Where blocks cannot be shared, copy_file_range is no faster than one thread that reads beside
// one that writes.
bool FileSink::share_blocks(std::uint64_t offset, const File& from, std::uint64_t from_offset,
                            std::uint64_t size) {
  Descriptor spare;
  const int fd = from.descriptor(spare);
  const file_clone_range range{fd, from_offset, size, offset};
  const bool is_shared = ioctl(file_.get(), FICLONERANGE, &range) == 0;
  from.check_unchanged(fd);
  return is_shared;
}

// The disk works while we write, and never falls far behind: the last sync, which nothing can
// interrupt, stays short.
void FileSink::write_back_steadily([[maybe_unused]] std::uint64_t end) {
#ifdef SYNC_FILE_RANGE_WRITE
  constexpr std::uint64_t kStep = 8 * kMiB;
  constexpr std::uint64_t kInFlight = 128 * kMiB;
  if (unsynced_ < kStep) return;
  unsynced_ = 0;
  const auto sync_up_to = [&](std::uint64_t limit, unsigned flags) {
    if (sync_file_range(file_.get(), 0, static_cast<off_t>(limit), flags) == 0) return;
    // An error that is reported here is not reported again by fsync.
    if (const int code = errno; code == EIO || code == ENOSPC || code == EDQUOT) {
      fail_system(name(), "sync", code);
    }
  };
  // Stopping short of `end` keeps the next write off a page that is being written back.
  if (end >= kHugePage) sync_up_to(round_down(end, kHugePage), SYNC_FILE_RANGE_WRITE);
  if (end > kInFlight) sync_up_to(end - kInFlight, SYNC_FILE_RANGE_WAIT_BEFORE);
#endif
}

void FileSink::commit() {
  const std::string place = name();
  if (options_.sync) file_.sync(place);
  if (temporary_.empty()) {
    fs::path named = temporary_name();
    const std::string handle = fmt::format("/proc/self/fd/{}", file_.get());
    if (linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, named.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      fail_system(place, "create", errno);
    }
    temporary_ = std::move(named);
  }
  if (!file_.close()) fail_system(place, "write", errno);
  options_.publish ? options_.publish(temporary_) : move_file(temporary_, path_, true);
  temporary_.clear();
  if (options_.sync) sync_folder(path_.parent_path());
}

}  // namespace io

std::shared_ptr<Sink> file_sink(const std::filesystem::path& path, bool sync) {
  return std::make_shared<io::FileSink>(path, io::FileSink::Options{.sync = sync});
}

}  // namespace loadstone
