#include "schemes/ggml/encoded_blocks.h"

#include <algorithm>

#include "engine/steps/resident.h"
#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "kernels/ggml/encode.h"
#include "schemes/encoder.h"

namespace loadstone::schemes {
namespace {

using namespace engine;

class EncodedBlocks final : public DerivedStep {
 public:
  EncodedBlocks(const StepPtr& values, DType dtype)
      : DerivedStep(dtype, values->shape(), values), encode_(kernels::ggml::find_encoder(dtype)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    Scratch scratch(worker);
    in_pieces(*this, box, out, kCacheTileFloats, type().block_elements,
              [&](const Box& piece, std::byte* to) {
                require_encoded(
                    encode_(fetch(input(), piece, worker, scratch), nullptr, to, volume(piece)));
              });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(box));
  }

 private:
  kernels::ggml::Encoder encode_;
};

/// Its importance is read and scaled once, and is in memory only while boxes are being asked for.
class WeightedBlocks final : public DerivedStep {
 public:
  WeightedBlocks(const StepPtr& values, const StepPtr& importance, DType dtype)
      : DerivedStep(dtype, values->shape(), {values, importance}) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    const auto importance = scaled_.get(worker, [&] { return scaled_importance(worker); });
    Scratch scratch(worker);
    in_pieces(*this, box, out, kCacheTileFloats, type().block_elements,
              [&](const Box& piece, std::byte* to) {
                encode(piece, fetch(input(), piece, worker, scratch), *importance, to, worker);
              });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(box));
  }

 private:
  Tensor scaled_importance(Worker& worker) const {
    const Step& stored = input(1);
    Tensor scaled = Tensor::empty(DType::F32, stored.shape());
    in_pieces(stored, whole(stored.shape()), scaled.data(), kCacheTileFloats, 1,
              [&](const Box& piece, std::byte* to) { stored.produce(piece, to, worker); });
    scale_importance_for(dtype(), {reinterpret_cast<float*>(scaled.data()),
                                   static_cast<std::size_t>(scaled.elements())});
    return scaled;
  }

  /// Which matrix of the whole stack the piece's `nth` is.
  std::int64_t matrix_of(const Box& piece, std::int64_t nth) const {
    std::int64_t matrix = 0;
    std::int64_t stride = 1;
    for (std::size_t axis = piece.size() - 2; axis-- > 0;) {
      matrix += (piece[axis].start + nth % piece[axis].count * piece[axis].step) * stride;
      nth /= piece[axis].count;
      stride *= shape()[axis];
    }
    return matrix;
  }

  void encode(const Box& piece, const std::byte* values, const Tensor& importance, std::byte* out,
              Worker& worker) const {
    const Range& columns = piece.back();
    const std::int64_t each = piece[piece.size() - 2].count * columns.count;
    for (std::int64_t nth = 0, matrices = volume(piece) / each; nth < matrices; ++nth) {
      const std::int64_t row = matrix_of(piece, nth) % importance.shape().front();
      const float* first =
          reinterpret_cast<const float*>(importance.data()) + row * shape().back() + columns.start;
      require_encoded(encode_weighted_rows(dtype(), values + nth * each * sizeof(float), each,
                                           {first, static_cast<std::size_t>(columns.count)},
                                           out + bytes_of(type(), nth * each), worker));
    }
  }

  Resident scaled_;
};

}  // namespace

StepPtr encoded_step(const StepPtr& values, const StepPtr& importance, DType dtype) {
  if (dtype_info(dtype).kind == DTypeKind::Float) return cast_step(values, dtype);
  if (!importance) return std::make_shared<EncodedBlocks>(values, dtype);
  return std::make_shared<WeightedBlocks>(values, importance, dtype);
}

void scale_importance_for(DType dtype, std::span<float> importance) {
  const std::size_t length = dtype_info(dtype).block_elements;
  for (std::size_t start = 0; start < importance.size(); start += length) {
    const std::span<float> block = importance.subspan(start, length);
    const float greatest = std::ranges::max(block);
    for (float& each : block) each = greatest > 0 ? each / greatest : 1;
  }
}

// The encoders want a number for each value. The rows repeat those numbers, so a row and one run
// more are enough for a run that starts at any column, and they stay in the cache.
kernels::Encoded encode_weighted_rows(DType dtype, const std::byte* values, std::int64_t count,
                                      std::span<const float> importance, std::byte* out,
                                      Worker& worker) {
  constexpr std::int64_t kRun = 32 * kMostBlockElements;
  const std::int64_t columns = std::ssize(importance);
  const std::int64_t length = std::min(count, columns + kRun);
  Scratch scratch(worker);
  auto* repeated = reinterpret_cast<float*>(scratch.take(length * sizeof(float)));
  for (std::int64_t start = 0; start < length; start += columns) {
    std::copy_n(importance.data(), std::min(columns, length - start), repeated + start);
  }
  const kernels::ggml::Encoder encode = kernels::ggml::find_encoder(dtype);
  for (std::int64_t start = 0; start < count; start += kRun) {
    const kernels::Encoded result =
        encode(values + start * sizeof(float), repeated + start % columns,
               out + bytes_of(dtype_info(dtype), start), std::min(kRun, count - start));
    if (result != kernels::Encoded::Done) return result;
  }
  return kernels::Encoded::Done;
}

}  // namespace loadstone::schemes
