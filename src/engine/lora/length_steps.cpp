// DoRA's update: each row or column of a matrix is given a length.

#include <cmath>
#include <cstring>
#include <mutex>

#include "engine/lora/update_steps.h"
#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "kernels/low_rank/low_rank.h"
#include "kernels/scaled/scaled.h"

namespace loadstone::engine {
namespace {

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
      : Step(DType::F32, lengths->shape()),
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

/// Finds them all at the first request, and keeps them.
class ColumnFactors final : public Step {
 public:
  ColumnFactors(StepPtr matrix, StepPtr lengths)
      : Step(DType::F32, lengths->shape()),
        matrix_(std::move(matrix)),
        lengths_(std::move(lengths)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    const std::lock_guard lock(mutex_);
    if (factors_.empty()) factors_ = found(worker);
    for (std::int64_t i = 0; i < box[0].count; ++i, out += sizeof(float)) {
      std::memcpy(out, &factors_[box[0].start + i * box[0].step], sizeof(float));
    }
  }

 private:
  std::vector<float> found(Worker& worker) const {
    std::vector<double> sums(shape()[0]);
    Scratch scratch(worker);
    const Tiling tiling(matrix_->shape(), kCacheTileFloats, 1);
    for (std::int64_t i = 0, count = tiling.count(); i < count; ++i) {
      const Box tile = tiling.tile(i);
      const float* value = produce_floats(*matrix_, tile, worker, scratch);
      for (std::int64_t row = 0; row < tile[0].count; ++row) {
        for (double& sum : std::span(sums).subspan(tile[1].start, tile[1].count)) {
          sum += static_cast<double>(*value) * *value;
          ++value;
        }
      }
    }
    const float* lengths = produce_floats(*lengths_, whole(shape()), worker, scratch);
    std::vector<float> factors(sums.size());
    for (std::size_t i = 0; i < sums.size(); ++i) factors[i] = factor_for(lengths[i], sums[i]);
    worker.reader.check_unchanged();  // Before they are kept.
    return factors;
  }

  StepPtr matrix_;
  StepPtr lengths_;
  mutable std::mutex mutex_;
  mutable std::vector<float> factors_;
};

/// Takes boxes of whole rows only.
class WithRowLengths final : public UnaryStep {
 public:
  WithRowLengths(const StepPtr& matrix, StepPtr lengths)
      : UnaryStep(DType::F32, matrix->shape(), matrix), lengths_(std::move(lengths)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    Scratch scratch(worker);
    in_pieces(*this, box, out, in_cached_rows(box, box[1].count), 1,
              [&](const Box& piece, std::byte* to) {
                input().produce(piece, to, worker);
                float* factors = produce_floats(*lengths_, {piece[0]}, worker, scratch);
                find_row_factors(to, piece, factors);
                kernels::scaled::kernels().multiply(piece[1].count, factors, to, volume(piece));
              });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(box));
  }

 private:
  StepPtr lengths_;
};

class WithColumnFactors final : public UnaryStep {
 public:
  WithColumnFactors(const StepPtr& matrix, StepPtr factors)
      : UnaryStep(DType::F32, matrix->shape(), matrix), factors_(std::move(factors)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    Scratch scratch(worker);
    const float* factors = produce_floats(*factors_, {box[1]}, worker, scratch);
    const std::size_t columns = box[1].count;
    in_pieces(*this, box, out, in_cached_rows(box, box[1].count), 1,
              [&](const Box& piece, std::byte* to) {
                input().produce(piece, to, worker);
                for (std::int64_t i = 0; i < piece[0].count; ++i, to += columns * sizeof(float)) {
                  kernels::scaled::kernels().multiply(1, factors, to, columns);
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
  return std::make_shared<ColumnFactors>(matrix, std::move(lengths));
}

StepPtr with_lengths_step(const StepPtr& matrix, StepPtr lengths, Lines lines) {
  if (lines == Lines::Columns) {
    return std::make_shared<WithColumnFactors>(
        matrix, length_factors_step(matrix, std::move(lengths), lines));
  }
  return from_whole_blocks_step(std::make_shared<WithRowLengths>(matrix, std::move(lengths)),
                                matrix->shape()[1]);
}

}  // namespace loadstone::engine
