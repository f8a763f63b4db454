#include "support/syscall_faults.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <iterator>
#include <mutex>
#include <stdexcept>
#include <utility>

namespace loadstone::test {
namespace {

std::mutex mutex;
// Read first without the lock, which would otherwise hide races from ThreadSanitizer.
std::atomic<SyscallFaults*> active = nullptr;
thread_local bool deciding = false;

}  // namespace

SyscallFaults::SyscallFaults(Decide decide) : decide_(std::move(decide)) {
  const std::lock_guard lock(mutex);
  if (active != nullptr) throw std::logic_error("another SyscallFaults is alive");
  active = this;
}

SyscallFaults::SyscallFaults(std::string_view name, std::size_t nth, Fault fault)
    : SyscallFaults([wanted = std::string(name), nth, fault,
                     seen = std::size_t{0}](const Syscall& call) mutable {
        return (wanted.empty() || call.name == wanted) && ++seen == nth ? fault : Fault{};
      }) {}

SyscallFaults::~SyscallFaults() {
  const std::lock_guard lock(mutex);
  active = nullptr;
}

std::vector<Syscall> SyscallFaults::calls(std::string_view name) const {
  const std::lock_guard lock(mutex);
  std::vector<Syscall> found;
  std::ranges::copy_if(calls_, std::back_inserter(found),
                       [&](const Syscall& call) { return name.empty() || call.name == name; });
  return found;
}

Fault SyscallFaults::intercept(Syscall call, const char* path) {
  if (deciding || active.load(std::memory_order_relaxed) == nullptr) return {};
  const std::lock_guard lock(mutex);
  SyscallFaults* faults = active;
  if (faults == nullptr) return {};
  deciding = true;
  call.path = path;
  const Fault fault = faults->decide_ ? faults->decide_(call) : Fault{};
  if (fault.kill) _exit(kKilled);
  faults->calls_.push_back(std::move(call));
  deciding = false;
  return fault;
}

bool SyscallFaults::is_intercepting() { return deciding; }

}  // namespace loadstone::test

namespace {

using loadstone::test::Fault;
using loadstone::test::Syscall;
using loadstone::test::SyscallFaults;

bool fails(const Fault& fault) {
  if (fault.error != 0) errno = fault.error;
  return fault.error != 0;
}

bool fails(Syscall call, const char* path = "") {
  return fails(SyscallFaults::intercept(std::move(call), path));
}

Syscall on_range(std::string_view name, int fd, off_t offset, std::uint64_t size, int flags = 0) {
  return {name, {}, fd, flags, static_cast<std::uint64_t>(offset), size};
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the linker's names.

LOADSTONE_WRAP(int, open, const char* path, int flags, ...) {
  mode_t mode = 0;
  if ((flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE) {
    std::va_list rest;
    va_start(rest, flags);
    mode = va_arg(rest, mode_t);
    va_end(rest);
  }
  return fails({.name = "open", .flags = flags}, path) ? -1 : __real_open(path, flags, mode);
}

LOADSTONE_WRAP(int, close, int fd) {
  const Fault fault = SyscallFaults::intercept({.name = "close", .fd = fd});
  const int result = __real_close(fd);
  return fails(fault) ? -1 : result;
}

LOADSTONE_WRAP(ssize_t, pread, int fd, void* out, size_t size, off_t offset) {
  const Fault fault = SyscallFaults::intercept(on_range("pread", fd, offset, size));
  return fails(fault) ? -1 : __real_pread(fd, out, std::min(size, fault.most_bytes), offset);
}

// It goes by the name of `pread`. To shorten it, only its first piece is read.
LOADSTONE_WRAP(ssize_t, preadv, int fd, const iovec* pieces, int count, off_t offset) {
  std::uint64_t size = 0;
  for (int i = 0; i < count; ++i) size += pieces[i].iov_len;
  const Fault fault = SyscallFaults::intercept(on_range("pread", fd, offset, size));
  if (fails(fault)) return -1;
  if (size <= fault.most_bytes) return __real_preadv(fd, pieces, count, offset);
  return __real_pread(fd, pieces->iov_base, std::min(pieces->iov_len, fault.most_bytes), offset);
}

LOADSTONE_WRAP(int, mincore, void* pages, size_t size, unsigned char* states) {
  return fails(Syscall{.name = "mincore"}) ? -1 : __real_mincore(pages, size, states);
}

LOADSTONE_WRAP(int, clock_gettime, clockid_t clock, timespec* time) {
  const loadstone::test::Bottleneck limit = loadstone::test::imitated_bottleneck;
  if (limit == loadstone::test::Bottleneck::None) return __real_clock_gettime(clock, time);
  static std::atomic<std::int64_t> seconds = 0;
  const bool runs =
      (clock == CLOCK_THREAD_CPUTIME_ID) == (limit == loadstone::test::Bottleneck::Processor);
  *time = {runs ? ++seconds : 1, 0};
  return 0;
}

LOADSTONE_WRAP(int, ioctl, int fd, unsigned long request, void* argument) {
  if (request != FICLONERANGE) return __real_ioctl(fd, request, argument);
  const auto& range = *static_cast<const file_clone_range*>(argument);
  const Fault fault =
      SyscallFaults::intercept(on_range("clone", fd, range.dest_offset, range.src_length));
  if (fails(fault)) return -1;
  if (!fault.imitates_clone) return __real_ioctl(fd, request, argument);
  if ((range.src_offset | range.src_length | range.dest_offset) % 4096 != 0)
    return fails(Fault{.error = EINVAL}) ? -1 : 0;
  auto from = static_cast<off_t>(range.src_offset);
  auto to = static_cast<off_t>(range.dest_offset);
  return copy_file_range(static_cast<int>(range.src_fd), &from, fd, &to, range.src_length, 0) < 0
             ? -1
             : 0;
}

LOADSTONE_WRAP(ssize_t, preadv2, int fd, const iovec* pieces, int count, off_t offset, int flags) {
  std::uint64_t size = 0;
  for (int i = 0; i < count; ++i) size += pieces[i].iov_len;
  if (fails(on_range("preadv2", fd, offset, size, flags))) return -1;
  return __real_preadv2(fd, pieces, count, offset, flags);
}

LOADSTONE_WRAP(ssize_t, pwrite, int fd, const void* bytes, size_t size, off_t offset) {
  const Fault fault = SyscallFaults::intercept(on_range("pwrite", fd, offset, size));
  return fails(fault) ? -1 : __real_pwrite(fd, bytes, std::min(size, fault.most_bytes), offset);
}

LOADSTONE_WRAP(void*, mmap, void* at, size_t size, int access, int flags, int fd, off_t offset) {
  if (fails(on_range("mmap", fd, offset, size, flags))) return MAP_FAILED;
  return __real_mmap(at, size, access, flags, fd, offset);
}

LOADSTONE_WRAP(int, fallocate, int fd, int mode, off_t offset, off_t size) {
  if (fails(on_range("fallocate", fd, offset, size, mode))) return -1;
  return __real_fallocate(fd, mode, offset, size);
}

LOADSTONE_WRAP(int, sync_file_range, int fd, off_t offset, off_t size, unsigned flags) {
  if (fails(on_range("sync_file_range", fd, offset, size, static_cast<int>(flags)))) return -1;
  return __real_sync_file_range(fd, offset, size, flags);
}

LOADSTONE_WRAP(int, fsync, int fd) {
  return fails({.name = "fsync", .fd = fd}) ? -1 : __real_fsync(fd);
}

LOADSTONE_WRAP(int, flock, int fd, int operation) {
  return fails({.name = "flock", .fd = fd, .flags = operation}) ? -1 : __real_flock(fd, operation);
}

LOADSTONE_WRAP(int, rename, const char* from, const char* to) {
  return fails({.name = "rename"}, to) ? -1 : __real_rename(from, to);
}

LOADSTONE_WRAP(int, link, const char* from, const char* to) {
  return fails({.name = "link"}, to) ? -1 : __real_link(from, to);
}

LOADSTONE_WRAP(int, linkat, int from_folder, const char* from, int to_folder, const char* to,
               int flags) {
  if (fails({.name = "linkat", .flags = flags}, to)) return -1;
  return __real_linkat(from_folder, from, to_folder, to, flags);
}

LOADSTONE_WRAP(int, unlink, const char* path) {
  return fails({.name = "unlink"}, path) ? -1 : __real_unlink(path);
}

LOADSTONE_WRAP(int, mkdir, const char* path, mode_t mode) {
  return fails({.name = "mkdir"}, path) ? -1 : __real_mkdir(path, mode);
}

// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)
