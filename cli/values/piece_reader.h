#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "loadstone/checkpoint.h"

namespace loadstone::cli {

/// Reads a checkpoint in bounded memory, as flat pieces that fit a CPU's cache. Where pieces end
/// depends on the shape alone, so those of two readers pair up, whatever their dtypes and formats.
class PieceReader {
 public:
  /// Reads these tensors, in this order. The names must outlive the reader.
  PieceReader(Checkpoint checkpoint, std::vector<std::string_view> names,
              ProgressCallback progress);

  /// The next piece of `info`, which is the next of the tensors, or nothing at its end. A
  /// piece is valid until the next call.
  std::optional<Tensor> next(const TensorInfo& info);

  /// Call after the last tensor: lets the stream report an error that it finds at its end.
  void finish();

 private:
  std::span<const std::byte> take(std::size_t size);
  std::optional<Chunk> next_chunk();

  Checkpoint checkpoint_;
  std::vector<std::string_view> names_;
  std::size_t names_begun_ = 0;
  ProgressCallback callback_;
  Progress progress_;
  std::optional<Stream<Chunk>> batch_;
  std::span<const std::byte> unread_;  ///< Of the current chunk.
  std::vector<std::byte> joined_;      ///< A piece that spans chunks.
  std::int64_t position_ = 0;          ///< In values, within the current tensor.
};

inline std::span<const std::byte> bytes_of(const Tensor& piece) {
  return {piece.data(), piece.bytes()};
}

/// The tensors whose values can be read.
std::vector<std::string_view> names_with_known_dtypes(const Checkpoint& checkpoint);

}  // namespace loadstone::cli
