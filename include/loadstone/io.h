#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "loadstone/cxx20.h"
#include "loadstone/export.h"

namespace loadstone {

/// Bytes that can be read at any position, and that do not change while a checkpoint uses them.
class LOADSTONE_API Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  /// What messages call it.
  virtual std::string name() const = 0;
  virtual std::uint64_t size() const = 0;
  /// Fills all of `out` or throws. Called from many threads at once, always within `size()`.
  virtual void read(std::uint64_t offset, std::span<std::byte> out) const = 0;
};

/// Receives one file. Every call comes from the thread that is saving. A sink that is destroyed
/// before `commit` should discard what it got.
class LOADSTONE_API Sink {
 public:
  Sink() = default;
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;
  virtual ~Sink() = default;

  /// What messages call it.
  virtual std::string name() const = 0;
  /// If false, each write starts where the one before ended.
  virtual bool seekable() const { return false; }
  /// Gives the final size before the first write, if the format knows it.
  virtual void reserve(std::uint64_t /*size*/) {}
  /// Writes all of `bytes` or throws.
  virtual void write(std::uint64_t offset, std::span<const std::byte> bytes) = 0;
  /// Called once, after the last write.
  virtual void commit() {}
};

/// A sink that replaces exactly this one file, atomically, at `commit`: whatever its extension,
/// and touching no other file. With `sync`, the file is on the disk when `commit` returns.
LOADSTONE_API std::shared_ptr<Sink> file_sink(const std::filesystem::path& path, bool sync = true);

}  // namespace loadstone
