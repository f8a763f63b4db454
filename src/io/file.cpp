#include "io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/messages.h"
#include "io/machine.h"

namespace loadstone::io {
namespace {

namespace fs = std::filesystem;

// O_NONBLOCK keeps the opening of a named pipe from waiting for a writer.
constexpr int kReadFlags = O_RDONLY | O_NONBLOCK;

[[noreturn]] void fail_to_open(const fs::path& path, int system_code) {
  std::error_code no_link;
  const fs::path target = fs::read_symlink(path, no_link);
  fail_system(path.native(), no_link ? "open" : "follow the link to " + target.string(),
              system_code);
}

}  // namespace

File::File(const fs::path& path, const std::string& name)
    : name_(name.empty() ? path.string() : name), held_(Descriptor::open(path, kReadFlags)) {
  if (!held_) fail_to_open(path, errno);
  std::error_code ignored;
  path_ = fs::absolute(path, ignored);
  identity_ = identify(held_.get());
  if (!identity_.is_regular) {
    fail(ErrorCode::Io, "{}: not a regular file; a checkpoint must be readable at any position",
         name_);
  }
  // Only sockets and pipes should heed the flag, but some FUSE file systems do too.
  fcntl(held_.get(), F_SETFL, 0);
}

File::Identity File::identify(int fd) const {
  struct stat status{};
  if (fstat(fd, &status) != 0) fail_system(name_, "read its status", errno);
#ifdef __APPLE__
  const timespec modified = status.st_mtimespec;
#else
  const timespec modified = status.st_mtim;
#endif
  // Unsigned, so that a time outside the years 1678 to 2262 wraps harmlessly.
  const auto nanoseconds = static_cast<std::uint64_t>(modified.tv_sec) * 1'000'000'000U +
                           static_cast<std::uint64_t>(modified.tv_nsec);
  return {static_cast<std::uint64_t>(status.st_dev), status.st_ino,
          static_cast<std::uint64_t>(status.st_size), static_cast<std::int64_t>(nanoseconds),
          S_ISREG(status.st_mode)};
}

// Hosts that share a file system number its device differently, so that is left out.
std::string File::version() const {
  return fmt::format("inode {}, {} bytes, modified at {}", identity_.inode, identity_.size,
                     identity_.modified_ns);
}

std::uint64_t File::identity_hash() const {
  return std::hash<std::string>()(fmt::format("{} {}", identity_.device, identity_.inode));
}

// A new descriptor has the lowest free number, so all those below it are in use.
bool File::strains_descriptor_limit() const {
  constexpr std::uint64_t kEnoughSpare = 512;
  const std::uint64_t limit = descriptor_limit();
  return held_ &&
         static_cast<std::uint64_t>(held_.get()) >= limit - std::min(kEnoughSpare, limit / 4 * 3);
}

int File::descriptor(Descriptor& spare) const {
  if (held_) return held_.get();
  spare = Descriptor::open(path_, kReadFlags);
  if (!spare && errno != ENOENT) fail_system(name_, "reopen", errno);
  if (!spare || identify(spare.get()) != identity_) {
    fail(ErrorCode::FileChanged, "{}: replaced or removed since it was opened; open it again",
         name_);
  }
  fcntl(spare.get(), F_SETFL, 0);
  return spare.get();
}

Descriptor File::open_again() const {
  Descriptor again = Descriptor::open(path_, kReadFlags);
  if (!again || identify(again.get()) != identity_) return {};
  fcntl(again.get(), F_SETFL, 0);
  return again;
}

Descriptor File::open_sequential() const {
  Descriptor sequential = open_again();
#ifdef POSIX_FADV_SEQUENTIAL
  if (sequential) posix_fadvise(sequential.get(), 0, 0, POSIX_FADV_SEQUENTIAL);
#endif
  return sequential;
}

Descriptor File::open_direct() const {
  Descriptor direct = open_again();
  if (!direct) return {};
#ifdef O_DIRECT
  if (fcntl(direct.get(), F_SETFL, O_DIRECT) != 0) return {};
#else
  if (fcntl(direct.get(), F_NOCACHE, 1) != 0) return {};
#endif
  return direct;
}

void File::read(std::uint64_t offset, std::span<std::byte> out) const {
  Descriptor spare;
  read_from(descriptor(spare), offset, out);
}

void File::read_from(int fd, std::uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t got = pread(fd, out.data(), out.size(), static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) fail_system(name_, fmt::format("read at byte {}", grouped(offset)), errno);
    if (got == 0) {
      check_unchanged(fd);
      fail(ErrorCode::Truncated, "{}: truncated: it ends at byte {}, though its size is {}", name_,
           grouped(offset), grouped(size()));
    }
    offset += got;
    out = out.subspan(got);
  }
}

void File::check_unchanged(int fd) const {
  const Identity now = identify(fd);
  if (now.size < identity_.size) {
    fail(ErrorCode::FileChanged, "{}: truncated since it was opened, from {} bytes to {}", name_,
         grouped(identity_.size), grouped(now.size));
  }
  if (now.size != identity_.size || now.modified_ns != identity_.modified_ns) {
    fail(ErrorCode::FileChanged, "{}: modified since it was opened; open it again", name_);
  }
}

bool File::is_at_its_path() const { return bool(open_again()); }

}  // namespace loadstone::io
