#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "io/descriptor.h"

namespace loadstone::io {

/// Writes into a file that has its full size already, while other processes write its other bytes.
/// The file is not opened for reading, so a client of NFS never fills in the rest of a page.
class SharedFile {
 public:
  explicit SharedFile(const Path& path);

  void write(std::uint64_t offset, std::span<const std::byte> bytes) const;
  /// Starts writing a stretch to the disk, and does not wait.
  void write_back(std::uint64_t offset, std::uint64_t size) const;
  /// After this, other hosts see what was written.
  void close(bool sync);

 private:
  std::string name_;
  Descriptor file_;
};

}  // namespace loadstone::io
