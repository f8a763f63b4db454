#include "io/reader.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "core/align.h"
#include "io/device_source.h"
#include "io/memory_io.h"
#include "io/remote_source.h"

namespace loadstone::io {
namespace {

constexpr std::size_t kSector = 4096;  // A direct read starts and ends on a multiple of this.

}  // namespace

void Reader::turn_to(const Source& source) {
  if (&source == source_) return;
  check_unchanged();
  source_ = nullptr;
  file_ = nullptr;
  const auto* in_memory = dynamic_cast<const MemorySource*>(&source);
  memory_ = in_memory != nullptr ? in_memory->data() : nullptr;
  const auto* file = dynamic_cast<const File*>(&source);
  // The kernel reads ahead for each descriptor, so threads that share one spoil it for each other.
  spare_ = file != nullptr && disk_files_->buffered.contains(file) ? file->open_sequential()
                                                                   : Descriptor();
  if (file != nullptr) fd_ = spare_ ? spare_.get() : file->descriptor(spare_);
  direct_ = file != nullptr && is_direct(source) ? file->open_direct() : Descriptor();
  file_ = file;
  source_ = &source;
}

void Reader::check_unchanged() const {
  if (file_ != nullptr) file_->check_unchanged(fd_);
}

bool Reader::is_far(const Source& source) const {
  return is_direct(source) || RemoteSource::of(source) != nullptr;
}

std::uint64_t Reader::cheap_gap(const Source& source) const {
  if (RemoteSource::of(source) != nullptr) return 256 * kKiB;
  if (dynamic_cast<const DeviceSource*>(&source) != nullptr) return 64 * kKiB;
  // The page cache holds whole pages anyway. A direct read is a round trip to the device.
  return is_direct(source) ? 64 * kKiB : kSector - 1;
}

bool Reader::is_cached_file(const Source& source) const {
  return dynamic_cast<const File*>(&source) != nullptr && !is_direct(source) &&
         !disk_files_->buffered.contains(&source);
}

const std::byte* Reader::peek(const Source& source, std::uint64_t offset, std::uint64_t size) {
  if (&source == window_source_ && offset >= window_offset_ &&
      offset + size <= window_offset_ + window_.size()) {
    return window_.data() + (offset - window_offset_);
  }
  turn_to(source);
  return memory_ != nullptr ? memory_ + offset : nullptr;
}

void Reader::prefetch(const Source& source, std::uint64_t offset, std::size_t size) {
  if (peek(source, offset, size) != nullptr) return;
  window_source_ = nullptr;
  window_ = {fill(window_pages_, offset, size), size};
  window_offset_ = offset;
  window_source_ = &source;
}

void Reader::read(const Source& source, std::uint64_t offset, std::span<std::byte> out) {
  if (const std::byte* at_hand = peek(source, offset, out.size())) {
    std::memcpy(out.data(), at_hand, out.size());
    return;
  }
  // Tensors lie at any offset of a file, so a direct read cannot go straight to its destination.
  while (direct_ && !out.empty()) {
    const std::size_t size = std::min(out.size(), window_size_);
    std::memcpy(out.data(), fill(bounce_pages_, offset, size), size);
    offset += size;
    out = out.subspan(size);
  }
  if (!out.empty()) read_plainly(offset, out);
}

const std::byte* Reader::fill(Pages& buffer, std::uint64_t offset, std::size_t size) {
  const std::size_t lead = offset % kSector;
  const std::size_t length = round_up(lead + size, kSector);
  if (buffer.size() < length) {
    buffer = {};
    // A small read should not pay for clearing a huge page.
    buffer = Pages::allocate_for_device(std::min(2 * length, window_size_ + 2 * kSector));
  }
  std::size_t done = 0;
  while (direct_ && done < lead + size) {
    const ssize_t got = pread(direct_.get(), buffer.data() + done, length - done,
                              static_cast<off_t>(offset - lead + done));
    if (got > 0) {
      done += got;
    } else if (got == 0 || errno != EINTR) {
      // Some file systems open for direct reads and then refuse them. If the fault is real, the
      // plain read meets it too, and reports it.
      direct_ = {};
    }
  }
  if (done < lead + size) read_plainly(offset, {buffer.data() + lead, size});
  return buffer.data() + lead;
}

void Reader::read_plainly(std::uint64_t offset, std::span<std::byte> out) const {
  if (file_ != nullptr) {
    file_->read_from(fd_, offset, out);
  } else {
    source_->read(offset, out);
  }
}

}  // namespace loadstone::io
