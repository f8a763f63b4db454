#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "loadstone/dtype.h"
#include "loadstone/tensor.h"

namespace loadstone {

/// `count` positions on one axis. `step` is positive.
struct Range {
  std::int64_t start = 0;
  std::int64_t count = 0;
  std::int64_t step = 1;

  bool operator==(const Range&) const = default;

  std::int64_t last() const { return start + (count - 1) * step; }
  /// The positions that `part` picks out of these.
  Range subrange(const Range& part) const {
    return {start + part.start * step, part.count, part.count > 1 ? step * part.step : 1};
  }
};

/// A part of a tensor: one range for each axis.
using Box = std::vector<Range>;

Box whole(const Shape& shape);
Shape shape_of(const Box& box);
std::int64_t volume(const Box& box);
/// What `part`, which counts within `box`, picks out of it.
Box subbox(const Box& box, const Box& part);

/// The same stretch of the last axis, counted in other units. Its step is 1, and its ends divide.
Box with_last_axis_scaled(Box box, std::int64_t times, std::int64_t per);

Strides row_major_strides(const Shape& shape);
/// The distance in elements to the box's first value.
std::int64_t first_offset(const Box& box, const Strides& strides);
/// The strides between the box's own values.
Strides stepped_strides(const Box& box, const Strides& strides);
/// Whether the box's values follow one another without gaps, in row-major order.
bool is_dense(const Box& box, const Strides& strides);

/// Counts a negative axis from the end. Throws if there is no such axis.
std::size_t resolve_axis(int axis, std::size_t rank);
/// Throws if there are too many slices, a step is not positive, or an index does not exist.
Box resolve_slices(const Slices& slices, const Shape& shape);
/// The shape of a resolved box, less the axes that `slices` drop.
Shape sliced_shape(const Box& box, const Slices& slices);

/// No dtype has more values in a block.
inline constexpr std::size_t kMostBlockElements = 256;

/// The size of `elements` values that fill whole blocks. May be negative, for strides.
inline std::int64_t bytes_of(const DTypeInfo& type, std::int64_t elements) {
  return (type.block_elements == 1 ? elements : elements / type.block_elements) * type.block_bytes;
}

/// Whether each row starts and ends on a block's boundary.
inline bool has_whole_rows(DType dtype, const Shape& shape) {
  return (shape.empty() ? 1 : shape.back()) % dtype_info(dtype).block_elements == 0;
}

/// For a view that would cut or reorder the values within a packed dtype's blocks.
[[noreturn]] void fail_splits_blocks(DType dtype);

}  // namespace loadstone
