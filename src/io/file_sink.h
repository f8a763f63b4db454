#pragma once

#include <cstdint>
#include <filesystem>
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
    std::filesystem::path stands_for{};
    /// If set, this moves the finished file to `path`, in place of a plain rename.
    std::function<void(const std::filesystem::path& finished)> publish{};
  };

  FileSink(const std::filesystem::path& path, Options options);
  ~FileSink() override;

  std::string name() const override { return options_.stands_for.string(); }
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
  void create();
  void inherit_permissions();
  void write_back_steadily(std::uint64_t end);
  std::filesystem::path temporary_name() const;

  std::filesystem::path path_;
  Options options_;
  Descriptor file_;
  std::filesystem::path temporary_;  // Empty while the file has no name.
  std::uint64_t unsynced_ = 0;
};

/// Throws if `path` leads to a folder, a device, a pipe or a process's open descriptor, which a
/// save must not replace.
void require_replaceable(const std::filesystem::path& path);

/// Throws if `path` is another user's in a folder like `/tmp`, where only its owner can replace it.
void require_removable(const std::filesystem::path& path);

/// Throws unless files of this many bytes can be made in `folder`, which need not exist yet. It
/// leaves nothing behind.
void require_writable(const std::filesystem::path& folder, std::uint64_t bytes);

}  // namespace loadstone::io
