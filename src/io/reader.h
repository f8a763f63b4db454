#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_set>

#include "io/descriptor.h"
#include "io/file.h"
#include "io/pages.h"
#include "loadstone/io.h"

namespace loadstone::io {

/// The files that an operation expects to get from the disk. Others are in the page cache.
struct DiskFiles {
  std::unordered_set<const Source*> direct;    ///< Read around the page cache.
  std::unordered_set<const Source*> buffered;  ///< Read through it.
};

/// One thread's access to sources. It keeps the descriptors of the file that it read last, and a
/// window of bytes fetched ahead, which turns many small reads into one.
class Reader {
 public:
  /// `window_size` bounds both `prefetch` and a single direct read.
  Reader(const DiskFiles& disk_files, std::size_t window_size)
      : disk_files_(&disk_files), window_size_(window_size) {}

  void read(const Source& source, std::uint64_t offset, std::span<std::byte> out);
  /// The bytes in place, if they are in memory or in the window; else null. Valid until the next
  /// `prefetch` or `drop_window`.
  const std::byte* peek(const Source& source, std::uint64_t offset, std::uint64_t size);
  void prefetch(const Source& source, std::uint64_t offset, std::size_t size);
  /// Call it before the caller's code runs again: in a forked child the window's bytes are zeros.
  void drop_window() noexcept { window_source_ = nullptr; }
  /// Throws if the bytes read so far may come from a file that has changed.
  void check_unchanged() const;

  /// Whether each read goes to a disk or a server, so that few large ones are best.
  bool is_far(const Source& source) const;
  /// The longest gap that is cheaper to read through than to skip.
  std::uint64_t cheap_gap(const Source& source) const;
  /// Whether it is a file in the page cache, which a read reaches in about a microsecond.
  bool is_cached_file(const Source& source) const;
  std::size_t window_size() const noexcept { return window_size_; }

 private:
  bool is_direct(const Source& source) const { return disk_files_->direct.contains(&source); }
  void turn_to(const Source& source);
  /// Reads at most `window_size_` bytes to somewhere in `buffer`, and says where.
  const std::byte* fill(Pages& buffer, std::uint64_t offset, std::size_t size);
  void read_plainly(std::uint64_t offset, std::span<std::byte> out) const;

  const DiskFiles* disk_files_;
  std::size_t window_size_;

  const Source* source_ = nullptr;
  const std::byte* memory_ = nullptr;  // If `source_` is in memory.
  const File* file_ = nullptr;         // If `source_` is a file.
  int fd_ = -1;
  Descriptor spare_;
  Descriptor direct_;

  Pages window_pages_;
  Pages bounce_pages_;
  const Source* window_source_ = nullptr;
  std::uint64_t window_offset_ = 0;
  std::span<const std::byte> window_;
};

}  // namespace loadstone::io
