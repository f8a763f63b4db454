#include "schemes/ggml/encoded_blocks.h"

#include <algorithm>

#include "engine/steps/resident.h"
#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "kernels/ggml/encode.h"
#include "schemes/ggml/bias_correction.h"
#include "schemes/ggml/weighted_rows.h"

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

/// Its inputs are the values, their importance, and perhaps the inputs' means. With means it
/// corrects each row's bias, and makes only whole rows. What it knows of the columns is worked out
/// once, and is in memory only while boxes are being asked for.
class WeightedBlocks final : public DerivedStep {
 public:
  WeightedBlocks(const std::vector<StepPtr>& inputs, DType dtype)
      : DerivedStep(dtype, inputs.front()->shape(), inputs) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    const auto table = column_table_.get(worker, [&] { return make_column_table(worker); });
    Scratch scratch(worker);
    in_pieces(*this, box, out, values_in_a_piece(), type().block_elements,
              [&](const Box& piece, std::byte* to) {
                encode(piece, fetch(input(), piece, worker, scratch), *table, to, worker);
              });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(box));
  }

 private:
  bool corrects_bias() const { return inputs().size() == 3; }

  /// A row may have a single late block, and the encoders fill a vector with up to 16 blocks.
  std::int64_t values_in_a_piece() const {
    if (!corrects_bias()) return kCacheTileFloats;
    const std::int64_t rows_for_a_vector = 16 * shape().back();
    return std::max<std::int64_t>(kCacheTileFloats / rows_for_a_vector, 1) * rows_for_a_vector;
  }

  /// F32 of [1 or 3, matrices, columns], which are the importance and a `BiasCorrection`.
  Tensor make_column_table(Worker& worker) const {
    const Shape& stored = input(1).shape();
    Tensor table = Tensor::empty(DType::F32, {corrects_bias() ? 3 : 1, stored[0], stored[1]});
    for (std::size_t i = 1; i < inputs().size(); ++i) {
      in_pieces(input(i), whole(stored), table.data() + (i - 1) * input(i).bytes(whole(stored)),
                kCacheTileFloats, 1,
                [&](const Box& piece, std::byte* to) { input(i).produce(piece, to, worker); });
    }
    for (std::int64_t matrix = 0; matrix < stored[0]; ++matrix) {
      if (corrects_bias()) {
        plan_bias_correction(dtype(), row_in(table, 0, matrix), correction_in(table, matrix));
      }
      scale_importance_for(dtype(), row_in(table, 0, matrix));
    }
    return table;
  }

  static std::span<float> row_in(const Tensor& table, std::int64_t member, std::int64_t matrix) {
    const Shape& shape = table.shape();
    return {reinterpret_cast<float*>(table.data()) + (member * shape[1] + matrix) * shape[2],
            static_cast<std::size_t>(shape[2])};
  }

  static BiasCorrection correction_in(const Tensor& table, std::int64_t matrix) {
    return {row_in(table, 1, matrix), row_in(table, 2, matrix)};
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

  void encode(const Box& piece, const std::byte* values, const Tensor& table, std::byte* out,
              Worker& worker) const {
    const Range& columns = piece.back();
    const std::int64_t each = piece[piece.size() - 2].count * columns.count;
    for (std::int64_t nth = 0, matrices = volume(piece) / each; nth < matrices; ++nth) {
      const std::int64_t matrix = matrix_of(piece, nth) % table.shape()[1];
      const std::byte* from = values + nth * each * sizeof(float);
      std::byte* to = out + bytes_of(type(), nth * each);
      const auto importance = row_in(table, 0, matrix).subspan(columns.start, columns.count);
      require_encoded(corrects_bias()
                          ? encode_corrected_rows(dtype(), from, each, importance,
                                                  correction_in(table, matrix), to, worker)
                          : encode_weighted_rows(dtype(), from, each, importance, to, worker));
    }
  }

  Resident column_table_;
};

}  // namespace

StepPtr encoded_step(const PlannedTensor& matrix) {
  const DType dtype = matrix.dtype;
  if (dtype_info(dtype).kind == DTypeKind::Float) return cast_step(matrix.values, dtype);
  if (!matrix.importance) return std::make_shared<EncodedBlocks>(matrix.values, dtype);
  std::vector<StepPtr> inputs{matrix.values, matrix.importance};
  if (!matrix.input_means) return std::make_shared<WeightedBlocks>(inputs, dtype);
  inputs.push_back(matrix.input_means);
  return from_whole_blocks_step(std::make_shared<WeightedBlocks>(inputs, dtype),
                                matrix.values->shape().back());
}

}  // namespace loadstone::schemes
