// Tensors that are stored otherwise than row-major and little-endian, or that have a checksum.

#include <algorithm>

#include "engine/steps/partitioned.h"
#include "engine/steps/steps.h"

namespace loadstone::engine {
namespace {

class Checked final : public DerivedStep {
 public:
  Checked(const StepPtr& input, std::shared_ptr<io::Checksum> checksum)
      : DerivedStep(input->dtype(), input->shape(), input), checksum_(std::move(checksum)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    input().produce(box, out, worker);
    if (const std::optional<Extent> read = extent(box); read->dense) {
      checksum_->add(read->offset, {out, read->size});
    }
  }

  std::optional<Extent> extent(const Box& box) const override { return input().extent(box); }

 private:
  std::shared_ptr<io::Checksum> checksum_;
};

/// Gives an input, whose axes are in the order of its storage, the tensor's own axes.
class Scattered final : public DerivedStep {
 public:
  /// `axes` has the tensor's axis for each of the input's. Along the others, values repeat.
  Scattered(const StepPtr& input, Shape shape, AxisOrder axes)
      : DerivedStep(input->dtype(), std::move(shape), input), axes_(std::move(axes)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    const Box stored = stored_box(box);
    const Strides stored_strides = row_major_strides(shape_of(stored));
    Strides strides(box.size());
    for (std::size_t i = 0; i < axes_.size(); ++i) strides[axes_[i]] = stored_strides[i];
    const Shape counts = shape_of(box);
    if (is_dense(whole(counts), strides)) return input().produce(stored, out, worker);
    Scratch scratch(worker);
    copy_values(type(), counts, fetch(input(), stored, worker, scratch), strides, out,
                row_major_strides(counts));
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(stored_box(box)));
  }

  AxisOrder storage_order() const override {
    AxisOrder order(axes_.rbegin(), axes_.rend());
    for (std::size_t axis = shape().size(); axis-- > 0;) {
      if (std::ranges::count(axes_, axis) == 0) order.push_back(axis);
    }
    return order;
  }

 private:
  Box stored_box(const Box& box) const {
    Box stored;
    for (const std::size_t axis : axes_) stored.push_back(box[axis]);
    return stored;
  }

  AxisOrder axes_;
};

class Negated final : public DerivedStep {
 public:
  Negated(const StepPtr& input, bool real, bool imaginary)
      : DerivedStep(input->dtype(), input->shape(), input), real_(real), imaginary_(imaginary) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    input().produce(box, out, worker);
    const std::size_t width = type().block_bytes;
    const std::size_t real_width = type().kind == DTypeKind::Complex ? width / 2 : width;
    for (std::byte *value = out, *end = out + bytes(box); value != end; value += width) {
      if (real_) value[real_width - 1] ^= std::byte{0x80};
      if (imaginary_) value[width - 1] ^= std::byte{0x80};
    }
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(box));
  }

 private:
  bool real_;
  bool imaginary_;
};

/// Those along which the stored values differ, outermost first. Packed values keep their rows.
AxisOrder stored_axes(DType dtype, const Shape& shape, const Strides& strides) {
  const bool is_packed = dtype_info(dtype).block_elements > 1;
  AxisOrder axes;
  for (std::size_t axis = 0; axis + (is_packed ? 1 : 0) < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != 0) axes.push_back(axis);
  }
  std::ranges::stable_sort(axes, std::greater{}, [&](std::size_t axis) { return strides[axis]; });
  if (is_packed) axes.push_back(shape.size() - 1);
  return axes;
}

}  // namespace

StepPtr laid_out_step(const formats::Layout& layout, DType dtype, const Shape& shape) {
  if (layout.partition) return std::make_shared<Partitioned>(layout.partition, dtype, shape);
  const bool is_strided = !layout.strides.empty();
  const AxisOrder axes = is_strided ? stored_axes(dtype, shape, layout.strides) : AxisOrder();
  Shape stored_shape = is_strided ? Shape() : shape;
  Strides strides;
  for (const std::size_t axis : axes) {
    stored_shape.push_back(shape[axis]);
    strides.push_back(layout.strides[axis]);
  }
  StepPtr step = stored_step(layout.source, layout.offset, dtype, stored_shape, std::move(strides),
                             layout.sequential);
  if (layout.checksum) step = std::make_shared<Checked>(step, layout.checksum);
  if (layout.big_endian) step = byteswap_step(step);
  if (layout.real_negated || layout.imaginary_negated) {
    step = std::make_shared<Negated>(step, layout.real_negated, layout.imaginary_negated);
  }
  return is_strided ? std::make_shared<Scattered>(step, shape, axes) : step;
}

}  // namespace loadstone::engine
