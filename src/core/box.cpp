#include "core/box.h"

#include <algorithm>

#include "core/messages.h"
#include "loadstone/text.h"

namespace loadstone {
namespace {

Range resolve_slice(const Slice& slice, std::size_t axis, const Shape& shape) {
  const std::int64_t length = shape[axis];
  const auto from_start = [length](std::int64_t bound) {
    return bound < 0 ? bound + length : bound;
  };
  if (slice.drop_axis) {
    const std::int64_t index = from_start(slice.start);
    if (index < 0 || index >= length) {
      fail(ErrorCode::InvalidArgument, "index {} is outside axis {} of shape {}", slice.start, axis,
           to_string(shape));
    }
    return {index, 1};
  }
  if (slice.step <= 0) {
    fail(ErrorCode::InvalidArgument, "a slice's step must be positive, not {}", slice.step);
  }
  const auto start = std::clamp<std::int64_t>(from_start(slice.start), 0, length);
  const auto stop = std::clamp<std::int64_t>(from_start(slice.stop.value_or(length)), 0, length);
  if (stop <= start) return {0, 0};
  const std::int64_t count = (stop - start - 1) / slice.step + 1;
  return {start, count, count > 1 ? slice.step : 1};
}

}  // namespace

Box whole(const Shape& shape) {
  Box box(shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) box[axis].count = shape[axis];
  return box;
}

Shape shape_of(const Box& box) {
  Shape shape(box.size());
  std::ranges::transform(box, shape.begin(), &Range::count);
  return shape;
}

std::int64_t volume(const Box& box) {
  std::int64_t product = 1;
  for (const Range& range : box) product *= range.count;
  return product;
}

Box subbox(const Box& box, const Box& part) {
  Box result(box.size());
  std::ranges::transform(box, part, result.begin(), &Range::subrange);
  return result;
}

Box with_last_axis_scaled(Box box, std::int64_t times, std::int64_t per) {
  box.back() = {box.back().start * times / per, box.back().count * times / per};
  return box;
}

Strides row_major_strides(const Shape& shape) {
  Strides strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

std::int64_t first_offset(const Box& box, const Strides& strides) {
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < box.size(); ++axis) offset += box[axis].start * strides[axis];
  return offset;
}

Strides stepped_strides(const Box& box, const Strides& strides) {
  Strides stepped = strides;
  for (std::size_t axis = 0; axis < box.size(); ++axis) stepped[axis] *= box[axis].step;
  return stepped;
}

bool is_dense(const Box& box, const Strides& strides) {
  std::int64_t expected = 1;
  for (std::size_t axis = box.size(); axis-- > 0;) {
    if (box[axis].count > 1 && strides[axis] * box[axis].step != expected) return false;
    expected *= box[axis].count;
  }
  return true;
}

std::size_t resolve_axis(int axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) {
    fail(ErrorCode::InvalidArgument, "there is no axis {} in a tensor of rank {}", axis, rank);
  }
  return axis < 0 ? axis + count : axis;
}

Box resolve_slices(const Slices& slices, const Shape& shape) {
  if (slices.size() > shape.size()) {
    fail(ErrorCode::InvalidArgument, "{} slices are too many for shape {}", slices.size(),
         to_string(shape));
  }
  Box box = whole(shape);
  for (std::size_t axis = 0; axis < slices.size(); ++axis) {
    box[axis] = resolve_slice(slices[axis], axis, shape);
  }
  return box;
}

Shape sliced_shape(const Box& box, const Slices& slices) {
  Shape shape;
  for (std::size_t axis = 0; axis < box.size(); ++axis) {
    if (axis >= slices.size() || !slices[axis].drop_axis) shape.push_back(box[axis].count);
  }
  return shape;
}

void fail_splits_blocks(DType dtype) {
  const DTypeInfo& type = dtype_info(dtype);
  fail(ErrorCode::Unsupported,
       "{} packs {} values together, and this view would split them; cast the tensor first",
       type.name, type.block_elements);
}

}  // namespace loadstone
