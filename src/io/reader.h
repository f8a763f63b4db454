#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "io/descriptor.h"
#include "io/disk_files.h"
#include "io/file.h"
#include "io/pages.h"
#include "loadstone/io.h"

namespace loadstone::io {

/// One thread's access to sources. It keeps the descriptors of the file that it read last, and a
/// window of bytes fetched ahead, which turns many small reads into one.
class Reader {
 public:
  /// `window_size` bounds `prefetch`, `expect` and a single direct read.
  Reader(const DiskFiles& disk_files, std::size_t window_size)
      : disk_files_(&disk_files), window_size_(window_size) {}

  void read(const Source& source, std::uint64_t offset, std::span<std::byte> out);
  /// `read`, of a file, into pages that have had `Pages::wipe_on_fork`. A disk may write straight
  /// there.
  void read_in_place(const Source& file, std::uint64_t offset, std::span<std::byte> out);
  /// The bytes in place, if they are in memory or in the window; else null. Valid until the next
  /// `prefetch`, `expect` or `end_task`.
  const std::byte* peek(const Source& source, std::uint64_t offset, std::uint64_t size);
  void prefetch(const Source& source, std::uint64_t offset, std::size_t size);
  /// Says that all of this range is about to be read, perhaps in pieces. If it is far, it is asked
  /// for at once. Of an `uncached` file, `read` goes through the page cache.
  void expect(const Source& source, std::uint64_t offset, std::size_t size);
  /// Drops the window, and tells the gauge what the task cost. Call it before the caller's code
  /// runs again: in a forked child the window's bytes are zeros.
  void end_task() noexcept;
  /// Throws if the bytes read so far may come from a file that has changed.
  void check_unchanged() const;

  /// Whether a read at this offset goes to a disk or a server, so that few large ones are best.
  bool is_far(const Source& source, std::uint64_t offset) const;
  /// The longest gap that is cheaper to read through than to skip.
  std::uint64_t cheap_gap(const Source& source) const;
  /// Whether it is a file in the page cache, which a read reaches in about a microsecond.
  bool is_cached_file(const Source& source) const;
  std::size_t window_size() const noexcept { return window_size_; }

 private:
  bool is_direct(const Source& source) const { return disk_files_->direct.contains(&source); }
  bool is_uncached(const Source& source, std::uint64_t offset) const;
  void turn_to(const Source& source);
  void fill_window(std::uint64_t offset, std::size_t size, bool directly);
  /// Chooses the route of a range that is about to be read, and counts it for the gauge. In a trial
  /// it asks the disk for the range.
  DiskRoute begin_range(std::uint64_t offset, std::size_t size);
  void report_sample() noexcept;
  /// False if the file system refuses, which leaves `out` with any bytes.
  bool read_directly_in_place(std::uint64_t offset, std::span<std::byte> out);
  /// Reads at most `window_size_` bytes to somewhere in `buffer`, and says where.
  const std::byte* fill(Pages& buffer, std::uint64_t offset, std::size_t size, bool directly);
  /// Whether the file can be read around the page cache. If so, `direct_` is open.
  bool opens_directly();
  void read_plainly(std::uint64_t offset, std::span<std::byte> out) const;

  const DiskFiles* disk_files_;
  std::size_t window_size_;

  const Source* source_ = nullptr;
  const std::byte* memory_ = nullptr;  // If `source_` is in memory.
  const File* file_ = nullptr;         // If `source_` is a file.
  bool is_always_direct_ = false;
  system::Handle handle_ = system::kNoHandle;
  Descriptor spare_;
  std::optional<Descriptor> direct_;  // Nothing until it is first wanted; none if it is refused.

  Pages window_pages_;
  Pages bounce_pages_;
  const Source* window_source_ = nullptr;
  std::uint64_t window_offset_ = 0;
  std::span<const std::byte> window_;

  DiskGauge::Sample sample_;  // It has no bytes until the task turns to the disk.
};

}  // namespace loadstone::io
