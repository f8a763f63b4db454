#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "io/descriptor.h"
#include "io/file.h"
#include "loadstone/io.h"

namespace loadstone::io {

/// Writes a new file beside `path`, and renames it over `path` at commit. Where the file system
/// allows, the new file has no name until then, so even a killed process leaves nothing behind.
class FileSink final : public Sink {
 public:
  struct Options {
    bool sync = true;
    /// The file whose name and mode this one will take in the end, if that is not `path`.
    Path stands_for{};
    /// If set, this moves the finished file to `path`, in place of a plain rename.
    std::function<void(const Path& finished)> publish{};
  };

  FileSink(const Path& path, Options options);

  std::string name() const override { return options_.stands_for.text(); }
  bool seekable() const override { return true; }
  void reserve(std::uint64_t size) override;
  void write(std::uint64_t offset, std::span<const std::byte> bytes) override;
  void commit() override;

  /// What offsets and sizes in `share_blocks` are multiples of.
  static constexpr std::uint64_t kSharedBlock = 4096;
  /// Gives this file a range of another with no copy, as XFS and Btrfs can within one file system.
  /// A later write to either file leaves the other as it is. False if that cannot be done.
  bool share_blocks(std::uint64_t offset, const File& from, std::uint64_t from_offset,
                    std::uint64_t size);

 private:
  /// Removes the file, unless it has been published.
  struct TemporaryName {
    Path path;  ///< Empty while the file has no name.

    TemporaryName() = default;
    TemporaryName(const TemporaryName&) = delete;
    TemporaryName& operator=(const TemporaryName&) = delete;
    ~TemporaryName();
  };

  void create();
  void write_back_steadily(std::uint64_t end);
  Path temporary_name() const;

  Path path_;
  Options options_;
  TemporaryName temporary_;
  Descriptor file_;  // It closes before the removal, which Windows would otherwise put off.
  std::uint64_t unsynced_ = 0;
};

/// Throws if `path` leads to a folder, a device, a pipe or a process's open descriptor, which a
/// save must not replace.
void require_replaceable(const Path& path);

/// Throws if `path` is another user's in a folder like `/tmp`, where only its owner can replace it,
/// or if a program on Windows holds it.
void require_removable(const Path& path);

/// Throws unless files of this many bytes can be made in `folder`, which need not exist yet. It
/// leaves nothing behind.
void require_writable(const Path& folder, std::uint64_t bytes);

}  // namespace loadstone::io
