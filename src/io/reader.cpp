#include "io/reader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/align.h"
#include "io/device_source.h"
#include "io/memory_io.h"
#include "io/remote_source.h"

namespace loadstone::io {
namespace {

constexpr std::size_t kSector = 4096;  // A direct read starts and ends on a multiple of this.
/// Short, so that little is in flight by the old route when the gauge changes it.
constexpr std::size_t kTrialReadBytes = 512 * kKiB;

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
  if (file != nullptr) handle_ = spare_ ? spare_.get() : file->descriptor(spare_);
  direct_.reset();
  is_always_direct_ = is_direct(source);
  file_ = file;
  source_ = &source;
}

void Reader::check_unchanged() const {
  if (file_ != nullptr) file_->check_unchanged(handle_);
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

DiskRoute Reader::begin_range(std::uint64_t offset, std::size_t size) {
  if (is_always_direct_ && opens_directly()) return DiskRoute::Direct;
  if (!is_uncached(*source_, offset)) return DiskRoute::Cache;
  DiskRoute route = disk_files_->route_of(*file_);
  // On the route through the cache, a hit may be this load's own read-ahead, which the gauge
  // counts.
  if (route != DiskRoute::Cache &&
      disk_files_->uncached.at(source_).is_cached_now(handle_, offset + size / 2)) {
    return DiskRoute::Cache;
  }
  if (route == DiskRoute::Direct && !opens_directly()) route = DiskRoute::Cache;
  if (disk_files_->gauge) {
    if (sample_.bytes == 0) sample_.start = system::thread_times();
    sample_.bytes += size;
    sample_.was_direct |= route == DiskRoute::Direct;
  }
  if (route == DiskRoute::Trial) system::request_range(handle_, offset, size);
  return route;
}

void Reader::report_sample() noexcept {
  if (sample_.bytes == 0) return;
  sample_.end = system::thread_times();
  disk_files_->gauge->record(std::exchange(sample_, {}));
}

void Reader::end_task() noexcept {
  window_source_ = nullptr;
  report_sample();
}

void Reader::expect(const Source& source, std::uint64_t offset, std::size_t size) {
  if (!is_far(source, offset) || peek(source, offset, size) != nullptr) return;
  if (file_ == nullptr) return fill_window(offset, size, false);
  if (begin_range(offset, size) == DiskRoute::Direct) fill_window(offset, size, true);
}

void Reader::read_in_place(const Source& file, std::uint64_t offset, std::span<std::byte> out) {
  turn_to(file);
  while (!out.empty()) {
    const bool is_short =
        disk_files_->gauge && !disk_files_->gauge->is_settled() && is_uncached(file, offset);
    const std::span piece =
        out.first(is_short ? std::min(out.size(), kTrialReadBytes) : out.size());
    const DiskRoute route = begin_range(offset, piece.size());
    if (route != DiskRoute::Direct || !read_directly_in_place(offset, piece))
      read_plainly(offset, piece);
    report_sample();
    offset += piece.size();
    out = out.subspan(piece.size());
  }
}

// A tensor lies at any offset of its file, and a direct read needs whole sectors at both ends. So
// the sectors land a little further on in `out`, the last few in a buffer, and are then moved back.
bool Reader::read_directly_in_place(std::uint64_t offset, std::span<std::byte> out) {
  const auto address = reinterpret_cast<std::uintptr_t>(out.data());
  const std::size_t gap = std::min<std::uint64_t>(round_up(address, kSector) - address, out.size());
  const std::size_t lead = offset % kSector;
  const std::size_t length = round_up(lead + out.size(), kSector);
  const std::size_t inside = round_down(out.size() - gap, kSector);
  constexpr std::size_t kMostOutside = 4 * kSector;
  if (bounce_pages_.size() < kMostOutside) bounce_pages_ = Pages::allocate_for_device(kMostOutside);
  const std::int64_t got = system::read_at(direct_->get(), offset - lead, out.subspan(gap, inside),
                                           {bounce_pages_.data(), length - inside});
  if (std::cmp_less(got, lead + out.size())) {
    direct_ = Descriptor();  // If the fault is real, the plain read meets it too, and reports it.
    return false;
  }
  const std::size_t skipped = std::min(lead, inside);
  const std::size_t moved = inside - skipped;
  if (gap + skipped != 0) std::memmove(out.data(), out.data() + gap + skipped, moved);
  std::memcpy(out.data() + moved, bounce_pages_.data() + (lead - skipped), out.size() - moved);
  return true;
}

void Reader::read(const Source& source, std::uint64_t offset, std::span<std::byte> out) {
  if (const std::byte* at_hand = peek(source, offset, out.size())) {
    std::memcpy(out.data(), at_hand, out.size());
    return;
  }
  // The destination may be anyone's memory, which a fork could take from under a direct read.
  while (is_always_direct_ && opens_directly() && !out.empty()) {
    const std::size_t size = std::min(out.size(), window_size_);
    std::memcpy(out.data(), fill(bounce_pages_, offset, size, true), size);
    offset += size;
    out = out.subspan(size);
  }
  if (!out.empty()) read_plainly(offset, out);
}

const std::byte* Reader::fill(Pages& buffer, std::uint64_t offset, std::size_t size,
                              bool directly) {
  const std::size_t lead = offset % kSector;
  const std::size_t length = round_up(lead + size, kSector);
  if (buffer.size() < length) {
    buffer = {};
    // A small read should not pay for clearing a huge page.
    buffer = Pages::allocate_for_device(std::min(2 * length, window_size_ + 2 * kSector));
  }
  std::size_t done = 0;
  while (directly && opens_directly() && done < lead + size) {
    const std::int64_t got = system::read_at(direct_->get(), offset - lead + done,
                                             {buffer.data() + done, length - done});
    if (got > 0) {
      done += got;
    } else {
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
    file_->read_from(handle_, offset, out);
  } else {
    source_->read(offset, out);
  }
}

}  // namespace loadstone::io
