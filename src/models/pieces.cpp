#include "models/pieces.h"

#include <algorithm>

#include "engine/steps/steps.h"

namespace loadstone::models {
namespace {

using engine::Extent;
using engine::StepPtr;
using engine::Worker;

/// Reorders the rows within each head.
class HeadShuffle : public engine::DerivedStep {
 public:
  HeadShuffle(const StepPtr& input, std::int64_t head_dim)
      : DerivedStep(input->dtype(), input->shape(), input), half_(head_dim / 2) {}

  std::optional<Extent> extent(const Box& box) const final {
    Box heads = box;
    const std::int64_t start = box[0].start - box[0].start % head_dim();
    heads[0] = {start, (box[0].last() / head_dim() + 1) * head_dim() - start};
    std::optional<Extent> extent = engine::changed(input().extent(heads));
    if (extent && heads[0].count > box[0].count) extent->dense = false;
    return extent;
  }

 protected:
  std::int64_t half() const { return half_; }
  std::int64_t head_dim() const { return 2 * half_; }

  /// The rows of `wanted`, after `done` of them, that lie in one group of `group` rows.
  static Range run(const Range& wanted, std::int64_t done, std::int64_t group) {
    const std::int64_t start = wanted.start + done * wanted.step;
    const std::int64_t room = (group - start % group - 1) / wanted.step + 1;
    return {start, std::min(room, wanted.count - done), wanted.step};
  }

  static Box with_rows(Box box, const Range& rows) {
    box[0] = {rows.start, rows.count, rows.count > 1 ? rows.step : 1};
    return box;
  }

 private:
  std::int64_t half_;
};

class Interleaved final : public HeadShuffle {
 public:
  using HeadShuffle::HeadShuffle;

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    Strides every_other = row_major_strides(shape_of(box));
    const std::int64_t row_bytes = bytes_of(type(), every_other[0]);
    every_other[0] *= 2;
    for (std::int64_t done = 0; done < box[0].count;) {
      const Range rows = run(box[0], done, head_dim());
      // Whatever the step, every other wanted row comes from the same half.
      for (std::int64_t first = 0; first < std::min<std::int64_t>(2, rows.count); ++first) {
        const std::int64_t row = rows.start + first * rows.step;
        const std::int64_t in_head = row % head_dim();
        const Range from{row - in_head + in_head % 2 * half() + in_head / 2,
                         (rows.count - first + 1) / 2, rows.step};
        engine::produce_strided(input(), with_rows(box, from), out + (done + first) * row_bytes,
                                every_other, worker);
      }
      done += rows.count;
    }
  }
};

class Separated final : public HeadShuffle {
 public:
  using HeadShuffle::HeadShuffle;

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    for (std::int64_t done = 0; done < box[0].count;) {
      const Range rows = run(box[0], done, half());
      const std::int64_t in_head = rows.start % head_dim();
      const Box from =
          with_rows(box, {rows.start - in_head + in_head % half() * 2 + in_head / half(),
                          rows.count, 2 * rows.step});
      input().produce(from, out, worker);
      out += bytes(from);
      done += rows.count;
    }
  }
};

bool is_in_blocks(const engine::Step& values) { return values.type().block_elements > 1; }

}  // namespace

StepPtr piece_of(const StepPtr& values, std::size_t axis, const Range& range) {
  Box box = whole(values->shape());
  if (box[axis] == range) return values;
  box[axis] = range;
  const std::int64_t block = values->type().block_elements;
  const bool splits_blocks =
      block > 1 && axis + 1 == box.size() &&
      (range.start % block != 0 || range.count % block != 0 || range.step != 1);
  return engine::slice_step(splits_blocks ? engine::cast_step(values, DType::F32) : values, box);
}

StepPtr joined(std::vector<StepPtr> pieces, std::size_t axis) {
  if (pieces.size() == 1) return pieces.front();
  if (std::ranges::count(pieces, pieces.front()->dtype(), &engine::Step::dtype) <
      std::ssize(pieces)) {
    for (StepPtr& piece : pieces) piece = engine::cast_step(piece, DType::F32);
  }
  return engine::concat_step(pieces, axis);
}

StepPtr unstacked(const StepPtr& stack, std::int64_t index) {
  const Shape& shape = stack->shape();
  return engine::reshape_step(piece_of(stack, 0, {index, 1}), {shape.begin() + 1, shape.end()});
}

StepPtr stacked(std::vector<StepPtr> tensors) {
  for (StepPtr& tensor : tensors) {
    Shape shape = tensor->shape();
    shape.insert(shape.begin(), 1);
    tensor = engine::reshape_step(tensor, shape);
  }
  return joined(std::move(tensors), 0);
}

StepPtr with_rows_alternating(const StepPtr& first, const StepPtr& second) {
  return with_halves_interleaved(joined({first, second}, 0), 2 * first->shape().front());
}

StepPtr with_halves_interleaved(const StepPtr& values, std::int64_t group) {
  return std::make_shared<Interleaved>(values, group);
}

StepPtr with_halves_separated(const StepPtr& values, std::int64_t group) {
  return std::make_shared<Separated>(values, group);
}

StepPtr transposed(const StepPtr& values) {
  const std::size_t last = values->shape().size() - 1;
  return engine::transpose_step(
      is_in_blocks(*values) ? engine::cast_step(values, DType::F32) : values, last - 1, last);
}

StepPtr zero_rows(const engine::Step& matrix, std::int64_t count) {
  return engine::zeros_step(is_in_blocks(matrix) ? DType::F32 : matrix.dtype(),
                            {count, matrix.shape().back()});
}

}  // namespace loadstone::models
