#include "io/reader.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "core/align.h"
#include "io/device_source.h"
#include "io/memory_io.h"
#include "io/remote_source.h"
#include "io/machine.h"

namespace loadstone::io {
namespace {

constexpr std::size_t kSector = 4096;  // A direct read starts and ends on a multiple of this.

/// Starts to bring the range into the page cache. Reading it afterwards sets off no read-ahead.
void request_range(int fd, std::uint64_t offset, std::size_t size) {
  constexpr std::size_t kStep = 128 * kKiB;  // The kernel may heed no more of one call.
  for (std::size_t done = 0; done < size; done += kStep) {
    posix_fadvise(fd, static_cast<off_t>(offset + done),
                  static_cast<off_t>(std::min(kStep, size - done)), POSIX_FADV_WILLNEED);
  }
}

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
  spare_ = file != nullptr && disk_files_->uncached.contains(file) ? file->open_sequential()
                                                                   : Descriptor();
  if (file != nullptr) fd_ = spare_ ? spare_.get() : file->descriptor(spare_);
  direct_.reset();
  is_always_direct_ = is_direct(source);
  file_ = file;
  source_ = &source;
}

void Reader::check_unchanged() const {
  if (file_ != nullptr) file_->check_unchanged(fd_);
}

bool Reader::opens_directly() {
  if (!direct_) direct_ = file_->open_direct();
  return bool(*direct_);
}

bool Reader::is_uncached(const Source& source, std::uint64_t offset) const {
  const auto found = disk_files_->uncached.find(&source);
  return found != disk_files_->uncached.end() && found->second.is_absent(offset);
}

bool Reader::is_far(const Source& source, std::uint64_t offset) const {
  return is_direct(source) || RemoteSource::of(source) != nullptr || is_uncached(source, offset);
}

std::uint64_t Reader::cheap_gap(const Source& source) const {
  if (RemoteSource::of(source) != nullptr) return 256 * kKiB;
  if (dynamic_cast<const DeviceSource*>(&source) != nullptr) return 64 * kKiB;
  // The page cache holds whole pages anyway. A direct read is a round trip to the device.
  return is_direct(source) ? 64 * kKiB : kSector - 1;
}

bool Reader::is_cached_file(const Source& source) const {
  return dynamic_cast<const File*>(&source) != nullptr && !is_direct(source) &&
         !disk_files_->uncached.contains(&source);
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
  if (peek(source, offset, size) == nullptr) fill_window(offset, size, is_always_direct_);
}

void Reader::fill_window(std::uint64_t offset, std::size_t size, bool directly) {
  window_source_ = nullptr;
  window_ = {fill(window_pages_, offset, size, directly), size};
  window_offset_ = offset;
  window_source_ = source_;
}

void Reader::expect(const Source& source, std::uint64_t offset, std::size_t size) {
  if (!is_far(source, offset) || peek(source, offset, size) != nullptr) return;
  if (is_uncached(source, offset)) return expect_uncached(offset, size);
  fill_window(offset, size, is_always_direct_);
}

void Reader::expect_uncached(std::uint64_t offset, std::size_t size) {
  if (disk_files_->gauge && sample_.bytes == 0) {
    sample_.start = std::chrono::steady_clock::now();
    cpu_time_before_ = thread_cpu_time();
  }
  sample_.bytes += size;
  const DiskRoute route = disk_files_->route_of(*file_);
  if (route == DiskRoute::Trial) request_range(fd_, offset, size);
  if (route != DiskRoute::Direct || !opens_directly()) return;
  sample_.was_direct = true;
  fill_window(offset, size, true);
}

void Reader::end_task() noexcept {
  window_source_ = nullptr;
  if (sample_.bytes != 0 && disk_files_->gauge) {
    sample_.cpu_time = thread_cpu_time() - cpu_time_before_;
    sample_.end = std::chrono::steady_clock::now();
    disk_files_->gauge->record(sample_);
  }
  sample_ = {};
}

void Reader::read(const Source& source, std::uint64_t offset, std::span<std::byte> out) {
  if (const std::byte* at_hand = peek(source, offset, out.size())) {
    std::memcpy(out.data(), at_hand, out.size());
    return;
  }
  // Tensors lie at any offset of a file, so a direct read cannot go straight to its destination.
  while (is_always_direct_ && opens_directly() && !out.empty()) {
    const std::size_t size = std::min(out.size(), window_size_);
    std::memcpy(out.data(), fill(bounce_pages_, offset, size, true), size);
    offset += size;
    out = out.subspan(size);
  }
  if (!out.empty()) read_plainly(offset, out);
}

const std::byte* Reader::fill(Pages& buffer, std::uint64_t offset, std::size_t size, bool directly) {
  const std::size_t lead = offset % kSector;
  const std::size_t length = round_up(lead + size, kSector);
  if (buffer.size() < length) {
    buffer = {};
    // A small read should not pay for clearing a huge page.
    buffer = Pages::allocate_for_device(std::min(2 * length, window_size_ + 2 * kSector));
  }
  std::size_t done = 0;
  while (directly && opens_directly() && done < lead + size) {
    const ssize_t got = pread(direct_->get(), buffer.data() + done, length - done,
                              static_cast<off_t>(offset - lead + done));
    if (got > 0) {
      done += got;
    } else if (got == 0 || errno != EINTR) {
      // Some file systems open for direct reads and then refuse them. If the fault is real, the
      // plain read meets it too, and reports it.
      direct_ = Descriptor();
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
