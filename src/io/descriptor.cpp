#include "io/descriptor.h"

#include <cerrno>
#include <system_error>

#include "core/messages.h"

namespace loadstone::io {

Descriptor::~Descriptor() {
  const int pending = errno;  // A descriptor may die between a failed call and its report.
  close();
  errno = pending;
}

void Descriptor::write(std::string_view place, std::uint64_t offset,
                       std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const std::int64_t put = system::write_at(handle_, offset, bytes);
    const int code = put < 0 ? errno : ENOSPC;
    if (put <= 0) fail_system(place, fmt::format("write at byte {}", grouped(offset)), code);
    offset += put;
    bytes = bytes.subspan(put);
  }
}

void Descriptor::sync(std::string_view place) const {
  if (!system::sync(handle_)) fail_system(place, "sync", errno);
}

bool Descriptor::close() noexcept {
  return !*this || system::close(std::exchange(handle_, system::kNoHandle));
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
