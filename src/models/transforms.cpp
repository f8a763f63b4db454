#include "models/transforms.h"

#include <algorithm>
#include <cstring>

#include "engine/steps/steps.h"
#include "models/common_keys.h"
#include "models/hyperparameters.h"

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

class Added final : public engine::DerivedStep {
 public:
  Added(const StepPtr& input, float addend)
      : DerivedStep(DType::F32, input->shape(), input), addend_(addend) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    input().produce(box, out, worker);
    for (const std::byte* end = out + bytes(box); out != end; out += sizeof(float)) {
      float value = 0;
      std::memcpy(&value, out, sizeof value);  // `out` may have any alignment.
      value += addend_;
      std::memcpy(out, &value, sizeof value);
    }
  }

  std::optional<Extent> extent(const Box& box) const override {
    return engine::changed(input().extent(box));
  }

 private:
  float addend_;
};

template <int addend>
StepPtr added(const StepPtr& values, const Hyperparameters& /*model*/) {
  return std::make_shared<Added>(engine::cast_step(values, DType::F32), addend);
}

template <class Shuffle>
StepPtr shuffled(const StepPtr& values, const Hyperparameters& model) {
  return std::make_shared<Shuffle>(values, model.size(keys::kHeadDim.key));
}

}  // namespace

constinit const Transform kAddOne{added<1>, added<-1>};
constinit const Transform kInterleaveHeadHalves{shuffled<Interleaved>, shuffled<Separated>};

}  // namespace loadstone::models
