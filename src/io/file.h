#pragma once

#include <cstdint>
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
  explicit File(const Path& path, const std::string& name = {});

  std::string name() const override { return name_; }
  std::uint64_t size() const override { return identity_.size; }
  void read(std::uint64_t offset, std::span<std::byte> out) const override;

  const Path& path() const noexcept { return path_; }
  /// Differs once the file has been written to or replaced.
  std::string version() const;
  /// The same in every process of this machine, by whatever path it opened the file.
  std::uint64_t identity_hash() const;

  /// Whether holding its descriptor leaves the process few more to open.
  bool strains_descriptor_limit() const {
    return held_ && system::is_near_handle_limit(held_.get());
  }
  /// For sets too large to keep open. Call it before the file is shared between threads.
  void release_descriptor() { held_ = {}; }

  /// A descriptor of this file: its own, or else one that it opens into `spare`.
  system::Handle descriptor(Descriptor& spare) const;
  /// A new one that reads far ahead, or none if the path cannot give it.
  Descriptor open_sequential() const { return open_again(system::OpenFor::SequentialReading); }
  /// One that reads around the page cache, or none if the file system or the path cannot give it.
  Descriptor open_direct() const { return open_again(system::OpenFor::DirectReading); }

  void read_from(system::Handle file, std::uint64_t offset, std::span<std::byte> out) const;
  /// Throws if the file has been written to or cut since it was opened.
  void check_unchanged(system::Handle file) const;
  /// Whether the path still leads to this file.
  bool is_at_its_path() const;

 private:
  system::Status identify(system::Handle file) const;
  /// None unless the path still leads to this file.
  Descriptor open_again(system::OpenFor purpose) const;

  std::string name_;
  Path path_;  // Absolute, since the working directory may change.
  Descriptor held_;
  system::Status identity_;
};

}  // namespace loadstone::io
