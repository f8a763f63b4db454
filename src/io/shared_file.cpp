#include "io/shared_file.h"

#include <fcntl.h>

#include <cerrno>

#include "core/messages.h"

namespace loadstone::io {

SharedFile::SharedFile(const std::filesystem::path& path)
    : name_(path), file_(Descriptor::open(path, O_WRONLY)) {
  if (file_) return;
  if (errno != ENOENT) fail_system(name_, "open", errno);
  fail(ErrorCode::FileNotFound,
       "{}: rank 0 made it, and it is not here; all ranks must share the file system", name_);
}

void SharedFile::write(std::uint64_t offset, std::span<const std::byte> bytes) const {
  file_.write(name_, offset, bytes);
}

// This is only a hint. The sync at the end reports any error.
void SharedFile::write_back([[maybe_unused]] std::uint64_t offset,
                            [[maybe_unused]] std::uint64_t size) const {
#ifdef SYNC_FILE_RANGE_WRITE
  sync_file_range(file_.get(), static_cast<off_t>(offset), static_cast<off_t>(size),
                  SYNC_FILE_RANGE_WRITE);
#endif
}

void SharedFile::close(bool sync) {
  if (sync) file_.sync(name_);
  if (!file_.close()) fail_system(name_, "write", errno);
}

}  // namespace loadstone::io
