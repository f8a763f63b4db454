#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "io/descriptor.h"
#include "loadstone/io.h"

namespace loadstone::io {

/// A regular file, as it was when opened. One that has let its descriptor go is reopened by path
/// for each use, and must then be the same file.
class File final : public Source {
 public:
  /// Messages call it `name`, or by its path.
  explicit File(const std::filesystem::path& path, const std::string& name = {});

  std::string name() const override { return name_; }
  std::uint64_t size() const override { return identity_.size; }
  void read(std::uint64_t offset, std::span<std::byte> out) const override;

  const std::filesystem::path& path() const noexcept { return path_; }
  /// Differs once the file has been written to or replaced.
  std::string version() const;
  /// The same in every process of this machine, by whatever path it opened the file.
  std::uint64_t identity_hash() const;

  /// Whether holding its descriptor leaves the process few more to open.
  bool strains_descriptor_limit() const;
  /// For sets too large to keep open. Call it before the file is shared between threads.
  void release_descriptor() { held_ = {}; }

  /// A descriptor of this file: its own, or else one that it opens into `spare`.
  int descriptor(Descriptor& spare) const;
  /// A new one that reads far ahead, or none if the path cannot give it.
  Descriptor open_sequential() const;
  /// One that reads around the page cache, or none if the file system or the path cannot give it.
  Descriptor open_direct() const;

  void read_from(int fd, std::uint64_t offset, std::span<std::byte> out) const;
  /// Throws if the file has been written to or cut since it was opened.
  void check_unchanged(int fd) const;
  /// Whether the path still leads to this file.
  bool is_at_its_path() const;

 private:
  struct Identity {
    std::uint64_t device = 0;
    std::uint64_t inode = 0;
    std::uint64_t size = 0;
    std::int64_t modified_ns = 0;
    bool is_regular = false;

    bool operator==(const Identity&) const = default;
  };

  Identity identify(int fd) const;
  /// None unless the path still leads to this file.
  Descriptor open_again() const;

  std::string name_;
  std::filesystem::path path_;  // Absolute, since the working directory may change.
  Descriptor held_;
  Identity identity_;
};

}  // namespace loadstone::io
