#include <algorithm>

#include "engine/steps/steps.h"

namespace loadstone::engine {
namespace {

class Concatenated final : public Step {
 public:
  Concatenated(Shape shape, const std::vector<StepPtr>& inputs, std::vector<std::int64_t> ends,
               std::size_t axis)
      : Step(inputs.front()->dtype(), std::move(shape), inputs),
        ends_(std::move(ends)),
        axis_(axis) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    const Strides strides = row_major_strides(shape_of(box));
    for (std::int64_t done = 0; done < box[axis_].count;) {
      const InputBox part = input_box_from(box, done);
      produce_strided(*part.input, part.box, out + bytes_of(type(), done * strides[axis_]), strides,
                      worker);
      done += part.box[axis_].count;
    }
  }

  std::optional<Extent> extent(const Box& box) const override {
    const InputBox first = input_box_from(box, 0);
    std::optional<Extent> extent = first.input->extent(first.box);
    if (extent && first.box[axis_].count < box[axis_].count)
      extent->dense = extent->verbatim = false;
    return extent;
  }

  AxisOrder storage_order() const override { return inputs().front()->storage_order(); }

  bool is_sequential() const override {
    return std::ranges::any_of(inputs(), &Step::is_sequential);
  }

  std::size_t widest_value() const override {
    std::size_t widest = 0;
    for (const StepPtr& input : inputs()) widest = std::max(widest, input->widest_value());
    return widest;
  }

 private:
  struct InputBox {
    const Step* input;
    Box box;
  };

  /// As much of the box as one input gives, after `done` positions along the axis.
  InputBox input_box_from(const Box& box, std::int64_t done) const {
    const Range& wanted = box[axis_];
    const std::int64_t position = wanted.start + done * wanted.step;
    const std::size_t index = std::ranges::upper_bound(ends_, position) - ends_.begin();
    const std::int64_t available = (ends_[index] - position - 1) / wanted.step + 1;
    InputBox part{inputs()[index].get(), box};
    part.box[axis_] = {position - (index == 0 ? 0 : ends_[index - 1]),
                       std::min(available, wanted.count - done), wanted.step};
    return part;
  }

  std::vector<std::int64_t> ends_;  // Where each input ends along the axis.
  std::size_t axis_;
};

}  // namespace

StepPtr concat_step(const std::vector<StepPtr>& inputs, std::size_t axis) {
  Shape shape = inputs.front()->shape();
  std::vector<std::int64_t> ends;
  shape[axis] = 0;
  for (const StepPtr& input : inputs) {
    ends.push_back(shape[axis] += input->shape()[axis]);
    element_count(shape);  // Throws before the sum can overflow.
  }
  return std::make_shared<Concatenated>(std::move(shape), inputs, std::move(ends), axis);
}

}  // namespace loadstone::engine
