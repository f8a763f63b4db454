#include "io/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "core/messages.h"

namespace loadstone::io {

Descriptor::~Descriptor() {
  const int pending = errno;  // A descriptor may die between a failed call and its report.
  close();
  errno = pending;
}

Descriptor Descriptor::open(const std::filesystem::path& path, int flags) {
  Descriptor opened;
  do {
    opened.fd_ = ::open(path.c_str(), flags | O_CLOEXEC, 0666);
  } while (!opened && errno == EINTR);
  return opened;
}

void Descriptor::write(std::string_view place, std::uint64_t offset,
                       std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t put = pwrite(fd_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    const int code = put < 0 ? errno : ENOSPC;
    if (code == EINTR) continue;
    if (put <= 0) fail_system(place, fmt::format("write at byte {}", grouped(offset)), code);
    offset += put;
    bytes = bytes.subspan(put);
  }
}

void Descriptor::sync(std::string_view place) const {
  if (fsync(fd_) != 0) fail_system(place, "sync", errno);
}

bool Descriptor::close() noexcept {
  return fd_ < 0 || ::close(std::exchange(fd_, -1)) == 0 || errno == EINTR;
}

void fail_system(std::string_view place, std::string_view action, int system_code) {
  ErrorCode code = ErrorCode::Io;
  if (system_code == ENOENT || system_code == ENOTDIR) code = ErrorCode::FileNotFound;
  if (system_code == EEXIST) code = ErrorCode::FileExists;
  throw Error(
      code,
      fmt::format("{}: cannot {}: {}", place, action, std::generic_category().message(system_code)),
      system_code);
}

}  // namespace loadstone::io
