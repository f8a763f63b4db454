// DoRA's update: each row or column of a matrix is given a length.

#include <cmath>
#include <cstring>

#include "engine/steps/first_pass.h"
#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "kernels/codes/codes.h"
#include "kernels/low_rank/low_rank.h"
#include "ops/lora/update_steps.h"

namespace loadstone::lora {
namespace {

using namespace engine;

float factor_for(float length, double sum_of_squares) {
  return sum_of_squares == 0 ? 0 : static_cast<float>(length / std::sqrt(sum_of_squares));
}

/// Turns the lengths that the rows should have into their factors.
void find_row_factors(const std::byte* rows, const Box& box, float* lengths) {
  const std::size_t columns = box[1].count;
  for (std::int64_t i = 0; i < box[0].count; ++i, rows += columns * sizeof(float)) {
    lengths[i] = factor_for(lengths[i], kernels::low_rank::kernels().sum_of_squares(rows, columns));
  }
}

class RowFactors final : public Step {
 public:
  RowFactors(StepPtr matrix, StepPtr lengths)
      : Step(DType::F32, lengths->shape(), {matrix, lengths}),
        matrix_(std::move(matrix)),
        lengths_(std::move(lengths)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    const Range columns{0, matrix_->shape()[1]};
    Scratch for_rows(worker);
    Scratch for_factors(worker);
    in_pieces(*this, box, out, in_cached_rows({box[0], {0, 1}}, columns.count), 1,
              [&](const Box& piece, std::byte* to) {
                const Box rows{piece[0], columns};
                float* factors = produce_floats(*lengths_, piece, worker, for_factors);
                find_row_factors(fetch(*matrix_, rows, worker, for_rows), rows, factors);
                std::memcpy(to, factors, bytes(piece));
              });
  }

 private:
  StepPtr matrix_;
  StepPtr lengths_;
};

/// The sum of the squares in each column, over each of a few bands of rows: F64 [bands, columns].
/// The bands let several threads share a matrix, and still give the same sums in every run.
class ColumnSquares final : public Step {
 public:
  explicit ColumnSquares(const StepPtr& matrix)
      : Step(DType::F64, {band_count(matrix->shape()), matrix->shape()[1]}, {matrix}) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    const Step& matrix = *inputs().front();
    const std::int64_t rows = matrix.shape()[0];
    Scratch scratch(worker);
    for (std::int64_t band = box[0].start; band <= box[0].last(); band += box[0].step) {
      const std::int64_t first = band * rows / shape()[0];
      const Box values{{first, (band + 1) * rows / shape()[0] - first}, box[1]};
      std::vector<double> sums(box[1].count);
      const Tiling tiling(shape_of(values), kCacheTileFloats, 1);
      for (std::int64_t i = 0, count = tiling.count(); i < count; ++i) {
        const Box tile = tiling.tile(i);
        const float* value = produce_floats(matrix, subbox(values, tile), worker, scratch);
        for (std::int64_t row = 0; row < tile[0].count; ++row) {
          for (double& sum : std::span(sums).subspan(tile[1].start, tile[1].count)) {
            sum += static_cast<double>(*value) * *value;
            ++value;
          }
        }
      }
      out = std::ranges::copy(std::as_bytes(std::span(sums)), out).out;
    }
  }

  /// So that a task is one band, which reads whole rows.
  std::size_t widest_value() const override {
    return std::max<std::size_t>(kHugePage / shape()[1], sizeof(double));
  }

 private:
  static std::int64_t band_count(const Shape& matrix) {
    constexpr std::int64_t kMostBands = 32;
    const std::int64_t tasks =
        element_count(matrix) * std::int64_t{sizeof(float)} / std::int64_t{kHugePage};
    return std::clamp<std::int64_t>(tasks, 1, std::min(kMostBands, matrix[0]));
  }
};

class ColumnFactors final : public Step {
 public:
  ColumnFactors(const StepPtr& matrix, const StepPtr& lengths)
      : Step(DType::F32, lengths->shape(),
             {std::make_shared<FirstPass>(std::make_shared<ColumnSquares>(matrix)), lengths}) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    const Step& squares = *inputs()[0];
    Scratch for_squares(worker);
    Scratch for_factors(worker);
    std::vector<double> sums(box[0].count);
    for (std::int64_t band = 0; band < squares.shape()[0]; ++band) {
      const auto* square =
          reinterpret_cast<const double*>(fetch(squares, {{band, 1}, box[0]}, worker, for_squares));
      for (double& sum : sums) sum += *square++;
    }
    float* factors = produce_floats(*inputs()[1], box, worker, for_factors);
    for (std::size_t i = 0; i < sums.size(); ++i) factors[i] = factor_for(factors[i], sums[i]);
    std::memcpy(out, factors, bytes(box));
  }
};

/// Takes boxes of whole rows only.
class WithRowLengths final : public DerivedStep {
 public:
  WithRowLengths(const StepPtr& matrix, StepPtr lengths)
      : DerivedStep(DType::F32, matrix->shape(), {matrix, lengths}), lengths_(std::move(lengths)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    Scratch scratch(worker);
    in_pieces(*this, box, out, in_cached_rows(box, box[1].count), 1,
              [&](const Box& piece, std::byte* to) {
                input().produce(piece, to, worker);
                float* factors = produce_floats(*lengths_, {piece[0]}, worker, scratch);
                find_row_factors(to, piece, factors);
                kernels::codes::kernels().multiply(piece[1].count, factors, to, volume(piece));
              });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(box));
  }

 private:
  StepPtr lengths_;
};

class WithRowFactors final : public DerivedStep {
 public:
  WithRowFactors(const StepPtr& matrix, const StepPtr& factors)
      : DerivedStep(DType::F32, matrix->shape(), {matrix, factors}) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    Scratch scratch(worker);
    input().produce(box, out, worker);
    const float* factors = produce_floats(input(1), {box[0]}, worker, scratch);
    kernels::codes::kernels().multiply(box[1].count, factors, out, volume(box));
  }
};

class WithColumnFactors final : public DerivedStep {
 public:
  WithColumnFactors(const StepPtr& matrix, StepPtr factors)
      : DerivedStep(DType::F32, matrix->shape(), {matrix, factors}), factors_(std::move(factors)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    Scratch scratch(worker);
    const float* factors = produce_floats(*factors_, {box[1]}, worker, scratch);
    const std::size_t columns = box[1].count;
    in_pieces(*this, box, out, in_cached_rows(box, box[1].count), 1,
              [&](const Box& piece, std::byte* to) {
                input().produce(piece, to, worker);
                for (std::int64_t i = 0; i < piece[0].count; ++i, to += columns * sizeof(float)) {
                  kernels::codes::kernels().multiply(1, factors, to, columns);
                }
              });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(box));
  }

 private:
  StepPtr factors_;
};

}  // namespace

StepPtr length_factors_step(const StepPtr& matrix, StepPtr lengths, Lines lines) {
  if (lines == Lines::Rows) return std::make_shared<RowFactors>(matrix, std::move(lengths));
  return std::make_shared<ColumnFactors>(matrix, lengths);
}

StepPtr with_factors_step(const StepPtr& matrix, StepPtr factors, Lines lines) {
  if (lines == Lines::Rows) return std::make_shared<WithRowFactors>(matrix, factors);
  return std::make_shared<WithColumnFactors>(matrix, std::move(factors));
}

StepPtr with_lengths_step(const StepPtr& matrix, StepPtr lengths, Lines lines) {
  if (lines == Lines::Columns) {
    return with_factors_step(matrix, length_factors_step(matrix, std::move(lengths), lines), lines);
  }
  return from_whole_blocks_step(std::make_shared<WithRowLengths>(matrix, std::move(lengths)),
                                matrix->shape()[1]);
}

}  // namespace loadstone::lora
