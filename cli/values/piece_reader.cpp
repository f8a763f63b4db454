#include "values/piece_reader.h"

#include <algorithm>
#include <utility>

namespace loadstone::cli {
namespace {

/// A multiple of every dtype's block.
constexpr std::int64_t kPieceValues = 8192;
/// A stream's plan takes memory for each of its tensors, and some models have 200,000.
constexpr std::size_t kBatchTensors = 4096;

}  // namespace

PieceReader::PieceReader(Checkpoint checkpoint, std::vector<std::string_view> names,
                         ProgressCallback progress)
    : checkpoint_(std::move(checkpoint)), names_(std::move(names)), callback_(std::move(progress)) {
  for (const std::string_view name : names_) progress_.total += checkpoint_.info(name).bytes;
}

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
    batch_ = checkpoint_.select({begin, begin + static_cast<std::ptrdiff_t>(count)}).chunks();
    names_begun_ += count;
    chunk = batch_->next();
  }
  if (chunk && callback_) {
    progress_.done += chunk->bytes.size();
    callback_(progress_);
  }
  return chunk;
}

std::vector<std::string_view> names_with_known_dtypes(const Checkpoint& checkpoint) {
  std::vector<std::string_view> names;
  for (const TensorInfo& info : checkpoint.infos()) {
    if (info.dtype != DType::Unknown) names.push_back(info.name);
  }
  return names;
}

}  // namespace loadstone::cli
