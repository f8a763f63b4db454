// Steps that pick or reorder one input's values, and change none.

#include <algorithm>
#include <utility>

#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"

namespace loadstone::engine {
namespace {

/// Each of its boxes is one box of the input, with the values in the same order.
class Relabeling : public DerivedStep {
 public:
  Relabeling(const StepPtr& input, Shape shape)
      : DerivedStep(input->dtype(), std::move(shape), input) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const final {
    input().produce(input_box(box), out, worker);
  }
  const std::byte* peek(const Box& box, Worker& worker) const final {
    return input().peek(input_box(box), worker);
  }
  std::optional<Extent> extent(const Box& box) const final {
    return input().extent(input_box(box));
  }

 private:
  virtual Box input_box(const Box& box) const = 0;
};

class Sliced final : public Relabeling {
 public:
  Sliced(const StepPtr& input, Box part)
      : Relabeling(input, shape_of(part)), part_(std::move(part)) {}

 private:
  Box input_box(const Box& box) const override { return subbox(part_, box); }

  Box part_;
};

AxisOrder axes_longer_than_one(const Shape& shape) {
  AxisOrder axes;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

/// Adds or drops axes of length 1.
class Squeezed final : public Relabeling {
 public:
  Squeezed(const StepPtr& input, const Shape& shape)
      : Relabeling(input, shape),
        own_axes_(axes_longer_than_one(shape)),
        input_axes_(axes_longer_than_one(input->shape())) {}

  AxisOrder storage_order() const override {
    AxisOrder order;
    for (const std::size_t axis : input().storage_order()) {
      const auto found = std::ranges::find(input_axes_, axis);
      if (found != input_axes_.end()) order.push_back(own_axes_[found - input_axes_.begin()]);
    }
    return order;
  }

 private:
  Box input_box(const Box& box) const override {
    Box result = whole(input().shape());
    for (std::size_t i = 0; i < own_axes_.size(); ++i) result[input_axes_[i]] = box[own_axes_[i]];
    return result;
  }

  AxisOrder own_axes_;
  AxisOrder input_axes_;
};

/// The input's values in one dimension.
class Flattened final : public DerivedStep {
 public:
  explicit Flattened(const StepPtr& input)
      : DerivedStep(input->dtype(), {element_count(input->shape())}, input),
        strides_(row_major_strides(input->shape())) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    const Range& wanted = box.front();
    for (std::int64_t done = 0; done < wanted.count;) {
      const Box part = box_at(wanted.start + done * wanted.step, wanted.count - done, wanted.step);
      input().produce(part, out, worker);
      out += bytes(part);
      done += volume(part);
    }
  }

  AxisOrder storage_order() const override { return {0}; }

 private:
  /// The largest box of the input that holds the first of these values, and only those.
  Box box_at(std::int64_t start, std::int64_t count, std::int64_t step) const {
    const Shape& shape = input().shape();
    Box box = whole(shape);
    for (std::size_t axis = 0;; ++axis) {
      const std::int64_t position = start / strides_[axis];
      start %= strides_[axis];
      if (axis + 1 == shape.size() || (step == 1 && start == 0 && count >= strides_[axis])) {
        const std::int64_t room = (shape[axis] - position - 1) / step + 1;
        box[axis] = {position, std::min(room, count / strides_[axis]), step};
        return box;
      }
      box[axis] = {position, 1};
    }
  }

  Strides strides_;
};

/// Gives a shape to an input of one dimension.
class Unflattened final : public DerivedStep {
 public:
  Unflattened(const StepPtr& input, const Shape& shape)
      : DerivedStep(input->dtype(), shape, input), strides_(row_major_strides(shape)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    if (is_dense(box, strides_)) {
      return input().produce({{first_offset(box, strides_), volume(box)}}, out, worker);
    }
    const Tiling rows(shape_of(box), box.back().count, 1);
    for (std::int64_t i = 0, count = rows.count(); i < count; ++i) {
      const Box row = subbox(box, rows.tile(i));
      input().produce({{first_offset(row, strides_), row.back().count, row.back().step}}, out,
                      worker);
      out += bytes(row);
    }
  }

  AxisOrder storage_order() const override {
    return Step::storage_order();  // NOLINT(bugprone-parent-virtual-call): not the input's axes.
  }

 private:
  Strides strides_;
};

template <class PerAxis>
PerAxis swapped(PerAxis values, std::size_t a, std::size_t b) {
  std::swap(values[a], values[b]);
  return values;
}

class Transposed final : public DerivedStep {
 public:
  Transposed(const StepPtr& input, std::size_t a, std::size_t b)
      : DerivedStep(input->dtype(), swapped(input->shape(), a, b), input), a_(a), b_(b) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    produce_strided(input(), swapped(box, a_, b_), out,
                    swapped(row_major_strides(shape_of(box)), a_, b_), worker);
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(swapped(box, a_, b_)));
  }

  AxisOrder storage_order() const override {
    AxisOrder order = input().storage_order();
    for (std::size_t& axis : order) {
      if (axis == a_ || axis == b_) axis = a_ + b_ - axis;
    }
    return order;
  }

 private:
  std::size_t a_;
  std::size_t b_;
};

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

StepPtr slice_step(const StepPtr& input, Box box) {
  return std::make_shared<Sliced>(input, std::move(box));
}

StepPtr transpose_step(const StepPtr& input, std::size_t axis_a, std::size_t axis_b) {
  return axis_a == axis_b ? input : std::make_shared<Transposed>(input, axis_a, axis_b);
}

StepPtr reshape_step(const StepPtr& input, const Shape& shape) {
  if (shape == input->shape()) return input;
  if (without_ones(shape) == without_ones(input->shape())) {
    return std::make_shared<Squeezed>(input, shape);
  }
  const StepPtr flat = input->shape().size() == 1 ? input : std::make_shared<Flattened>(input);
  return shape.size() == 1 ? flat : std::make_shared<Unflattened>(flat, shape);
}

}  // namespace loadstone::engine
