#include "ops/values/piece_reader.h"

#include <algorithm>
#include <utility>

#include "kernels/cast.h"
#include "loadstone/values.h"

namespace loadstone::ops {
namespace {

/// The length of a piece is a multiple of every dtype's block.
constexpr std::int64_t kPieceValues = 8192;
/// A stream takes memory for each of its tensors, and some models have 200,000, so the reader opens
/// one stream for each batch of this many.
constexpr std::size_t kBatchTensors = 4096;

std::uint64_t bytes_of_named(const Checkpoint& checkpoint,
                             const std::vector<std::string_view>& names) {
  std::uint64_t total = 0;
  for (const std::string_view name : names) total += checkpoint.info(name).bytes;
  return total;
}

}  // namespace

PieceReader::PieceReader(Checkpoint checkpoint, std::vector<std::string_view> names,
                         PieceReaderOptions options)
    : checkpoint_(std::move(checkpoint)),
      names_(std::move(names)),
      options_(std::move(options)),
      meter_(options_.progress, options_.stop, bytes_of_named(checkpoint_, names_)) {}

std::optional<Tensor> PieceReader::next(const TensorInfo& info) {
  const std::int64_t count = std::min(kPieceValues, element_count(info.shape) - position_);
  if (count == 0) {
    position_ = 0;
    return std::nullopt;
  }
  position_ += count;
  const std::span<const std::byte> bytes = take(byte_count(info.dtype, {count}));
  return Tensor::wrap(Buffer(bytes.data(), bytes.size()), info.dtype, {count});
}

Tensor PieceReader::widened(const Tensor& piece) {
  const DType dtype = piece.dtype();
  if (dtype == DType::F32 || detail::exact_number_dtype(dtype) != DType::F32) return piece;
  widened_.resize(piece.elements());
  kernels::find_cast(dtype, DType::F32)(piece.data(), reinterpret_cast<std::byte*>(widened_.data()),
                                        widened_.size());
  return Tensor::wrap(Buffer(widened_.data(), widened_.size() * sizeof(float)), DType::F32,
                      piece.shape());
}

void PieceReader::finish() {
  while (next_chunk()) {
  }
}

std::span<const std::byte> PieceReader::take(std::size_t size) {
  joined_.clear();
  while (joined_.size() < size) {
    if (unread_.empty()) unread_ = next_chunk().value().bytes;
    const auto part = unread_.first(std::min(size - joined_.size(), unread_.size()));
    unread_ = unread_.subspan(part.size());
    if (part.size() == size) return part;
    joined_.insert(joined_.end(), part.begin(), part.end());
  }
  return joined_;
}

std::optional<Chunk> PieceReader::next_chunk() {
  std::optional<Chunk> chunk = batch_ ? batch_->next() : std::nullopt;
  if (!chunk && names_begun_ < names_.size()) {
    const auto begin = names_.begin() + static_cast<std::ptrdiff_t>(names_begun_);
    const std::size_t count = std::min(kBatchTensors, names_.size() - names_begun_);
    batch_ = checkpoint_.select({begin, begin + static_cast<std::ptrdiff_t>(count)})
                 .chunks({.threads = options_.threads, .stop = options_.stop});
    names_begun_ += count;
    chunk = batch_->next();
  }
  if (chunk) {
    if (options_.on_chunk) options_.on_chunk(*chunk);
    bytes_read_ += chunk->bytes.size();
  }
  meter_.advance_to(bytes_read_);
  return chunk;
}

std::vector<std::string_view> names_where(const Checkpoint& checkpoint, const Selector& which) {
  std::vector<std::string_view> names;
  for (const TensorInfo& info : checkpoint.infos()) {
    if (which(info)) names.push_back(info.name);
  }
  return names;
}

}  // namespace loadstone::ops
