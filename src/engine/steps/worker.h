#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "core/align.h"
#include "core/box.h"
#include "io/reader.h"
#include "loadstone/dtype.h"

namespace loadstone::engine {

/// What fits in a core's L2 cache with room to spare. Steps that need an intermediate result work
/// in pieces of this size.
inline constexpr std::size_t kCacheTileBytes = 256 * kKiB;
inline constexpr std::int64_t kCacheTileFloats = kCacheTileBytes / sizeof(float);

/// What one thread needs to run steps.
class Worker {
 public:
  Worker(const io::DiskFiles& disk_files, std::size_t window_size)
      : reader(disk_files, window_size) {}

  io::Reader reader;
  /// Set by a step whose cast to this dtype turned a finite value into Inf or NaN.
  std::optional<DType> overflowed;
  /// Set while a box is made whose gaps are other ranks' bytes, which may be read through.
  bool gaps_are_foreign = false;

  /// Holds what a step has loaded for all its boxes, until a few other steps have had their turn.
  void keep(const std::shared_ptr<const void>& loaded) {
    const auto place = std::find(kept_.begin(), kept_.end() - 1, loaded);
    *place = loaded;
    std::rotate(kept_.begin(), place, place + 1);
  }

  /// The box that `fetch_remembered` made last.
  struct Remembered {
    const void* step = nullptr;
    Box box;
    std::vector<std::byte> bytes;
  } remembered;

 private:
  friend class Scratch;

  struct alignas(kTensorAlignment) Line {
    std::byte bytes[kTensorAlignment];
  };
  struct Block {
    std::unique_ptr<Line[]> lines;
    std::size_t size = 0;
  };

  std::vector<Block> blocks_;  // A stack, reused from tile to tile.
  std::size_t blocks_in_use_ = 0;
  std::array<std::shared_ptr<const void>, 4> kept_;  // The latest first.
};

/// Aligned temporary memory, on loan from a worker until the end of the scope.
class Scratch {
 public:
  explicit Scratch(Worker& worker) : worker_(worker), slot_(worker.blocks_in_use_++) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { --worker_.blocks_in_use_; }

  /// At least `size` bytes. What an earlier call gave is lost.
  std::byte* take(std::size_t size) {
    if (worker_.blocks_.size() <= slot_) worker_.blocks_.resize(slot_ + 1);
    Worker::Block& block = worker_.blocks_[slot_];
    if (block.size < size) {
      block = {};
      block = {std::make_unique_for_overwrite<Worker::Line[]>(divide_up(size, kTensorAlignment)),
               size};
    }
    return reinterpret_cast<std::byte*>(block.lines.get());
  }

 private:
  Worker& worker_;
  std::size_t slot_;
};

}  // namespace loadstone::engine
