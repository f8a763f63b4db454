#include "io/shared_file.h"

#include <cerrno>

#include "core/messages.h"

namespace loadstone::io {

SharedFile::SharedFile(const Path& path) : name_(path), file_(path, system::OpenFor::Writing) {
  if (file_) return;
  if (errno != ENOENT) fail_system(name_, "open", errno);
  fail(ErrorCode::FileNotFound,
       "{}: rank 0 made it, and it is not here; all ranks must share the file system", name_);
}

void SharedFile::write(std::uint64_t offset, std::span<const std::byte> bytes) const {
  file_.write(name_, offset, bytes);
}

// This is only a hint. The sync at the end reports any error.
void SharedFile::write_back(std::uint64_t offset, std::uint64_t size) const {
  system::start_write_back(file_.get(), offset, size);
}

void SharedFile::close(bool sync) {
  if (sync) file_.sync(name_);
  if (!file_.close()) fail_system(name_, "write", errno);
}

}  // namespace loadstone::io
