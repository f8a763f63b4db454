#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <string_view>
#include <vector>

#include "engine/delivery/meter.h"
#include "loadstone/checkpoint.h"

namespace loadstone::ops {

struct PieceReaderOptions {
  unsigned threads = 0;
  ProgressCallback progress{};
  std::stop_token stop{};
  std::function<void(const Chunk&)> on_chunk{};  ///< Sees each chunk before it is cut into pieces.
};

/// Reads a checkpoint in bounded memory, as flat pieces that fit a CPU's cache. Where pieces end
/// depends on the shape alone, so those of two readers pair up, whatever their dtypes and formats.
class PieceReader {
 public:
  /// Reads these tensors, in this order. The names must outlive the reader.
  PieceReader(Checkpoint checkpoint, std::vector<std::string_view> names,
              PieceReaderOptions options);

  /// Gives the next piece of the current tensor, which `info` describes. At that tensor's end it
  /// gives nothing, and the next tensor becomes current. A piece is valid until the next call.
  std::optional<Tensor> next(const TensorInfo& info);

  /// The same values in F32, if that is the type which `visit_values` would give them, and
  /// otherwise the piece itself. This is much quicker than its `Tensor::cast`. It is valid until
  /// the next call.
  Tensor widened(const Tensor& piece);

  /// Call this after the last tensor, so that the stream can throw an error that it finds only at
  /// its end, such as a wrong CRC.
  void finish();

 private:
  std::span<const std::byte> take(std::size_t size);
  std::optional<Chunk> next_chunk();

  Checkpoint checkpoint_;
  std::vector<std::string_view> names_;
  std::size_t names_begun_ = 0;
  PieceReaderOptions options_;
  engine::Meter meter_;
  std::uint64_t bytes_read_ = 0;
  std::optional<Stream<Chunk>> batch_;
  std::span<const std::byte> unread_;  ///< Of the current chunk.
  std::vector<std::byte> joined_;      ///< A piece that spans chunks.
  std::vector<float> widened_;
  std::int64_t position_ = 0;  ///< In values, within the current tensor.
};

/// The names of the tensors that `which` picks. They point into the checkpoint.
std::vector<std::string_view> names_where(const Checkpoint& checkpoint, const Selector& which);

}  // namespace loadstone::ops
