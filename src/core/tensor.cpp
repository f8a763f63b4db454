#include "loadstone/tensor.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/box.h"
#include "core/messages.h"
#include "loadstone/text.h"

namespace loadstone {
namespace {

/// In elements, from the first.
struct Reach {
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
};

/// Of a shape that has values. Nothing if it is more than any memory.
std::optional<Reach> reach_of(const Shape& shape, const Strides& strides) {
  constexpr std::int64_t kFarthest = std::int64_t{1} << 57;
  Reach all;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto stride = static_cast<std::uint64_t>(strides[axis]);
    if (saturated(shape[axis] - 1, strides[axis] < 0 ? 0 - stride : stride) > kFarthest)
      return std::nullopt;
    const std::int64_t reach = (shape[axis] - 1) * strides[axis];
    if (reach > kFarthest - all.highest || reach < -kFarthest - all.lowest) return std::nullopt;
    (reach < 0 ? all.lowest : all.highest) += reach;
  }
  return all;
}

/// Whether every element lies within `size` bytes, when the first is `first` bytes in.
bool fits(const DTypeInfo& type, const Shape& shape, const Strides& strides, std::uint64_t first,
          std::uint64_t size) {
  if (first > size) return false;
  if (element_count(shape) == 0) return true;
  const std::optional<Reach> reach = reach_of(shape, strides);
  return reach && std::cmp_less_equal(bytes_of(type, -reach->lowest), first) &&
         std::cmp_less_equal(bytes_of(type, reach->highest + 1), size - first);
}

void require_whole_blocks(const Tensor& tensor) {
  const std::int64_t block = dtype_info(tensor.dtype()).block_elements;
  if (block == 1) return;
  bool whole_blocks = tensor.elements() % block == 0;
  if (whole_blocks && !tensor.is_contiguous()) {
    whole_blocks = has_whole_rows(tensor.dtype(), tensor.shape()) && tensor.strides().back() == 1;
    for (std::size_t axis = 0; axis + 1 < tensor.rank(); ++axis) {
      whole_blocks &= tensor.shape()[axis] == 1 || tensor.strides()[axis] % block == 0;
    }
  }
  if (!whole_blocks) fail_splits_blocks(tensor.dtype());
}

}  // namespace

Tensor::Tensor(Buffer buffer, DType dtype, Shape shape, Strides strides, std::size_t byte_offset)
    : buffer_(std::move(buffer)),
      byte_offset_(byte_offset),
      dtype_(dtype),
      shape_(std::move(shape)),
      strides_(std::move(strides)) {
  require_whole_blocks(*this);
}

Tensor Tensor::wrap(Buffer buffer, DType dtype, Shape shape, Strides strides,
                    std::size_t byte_offset) {
  byte_count(dtype, shape);
  if (strides.empty()) strides = row_major_strides(shape);
  if (strides.size() != shape.size()) {
    fail(ErrorCode::InvalidArgument, "strides {} do not match shape {}", to_string(strides),
         to_string(shape));
  }
  if (!fits(dtype_info(dtype), shape, strides, byte_offset, buffer.size())) {
    fail(ErrorCode::InvalidArgument,
         "{} {} with strides {} at offset {} reaches outside a buffer of {} bytes",
         to_string(dtype), to_string(shape), to_string(strides), grouped(byte_offset),
         grouped(buffer.size()));
  }
  return {std::move(buffer), dtype, std::move(shape), std::move(strides), byte_offset};
}

Tensor Tensor::wrap(const void* first, DType dtype, Shape shape, Strides strides,
                    std::shared_ptr<const void> owner, Device device) {
  const DTypeInfo& type = dtype_info(dtype);
  std::uint64_t before = 0;
  std::uint64_t size = byte_count(dtype, shape);
  const std::optional<Reach> reach =
      size != 0 && strides.size() == shape.size() ? reach_of(shape, strides) : std::nullopt;
  if (reach) {
    before = bytes_of(type, -reach->lowest);
    size = bytes_of(type, reach->highest - reach->lowest + 1);
  }
  return wrap(Buffer(static_cast<const std::byte*>(first) - before, size, std::move(owner), device),
              dtype, std::move(shape), std::move(strides), before);
}

Tensor Tensor::wrap_exactly(Buffer buffer, DType dtype, Shape shape) {
  if (byte_count(dtype, shape) != buffer.size()) {
    fail(ErrorCode::ShapeMismatch, "shape {} has {} values, but {} were given", to_string(shape),
         grouped(element_count(shape)), grouped(buffer.size() / dtype_info(dtype).block_bytes));
  }
  return wrap(std::move(buffer), dtype, std::move(shape));
}

bool Tensor::is_contiguous() const noexcept {
  bool in_order = true;
  std::int64_t expected = 1;
  for (std::size_t axis = rank(); axis-- > 0;) {
    in_order &= shape_[axis] == 1 || strides_[axis] == expected;
    expected *= shape_[axis];
  }
  return in_order || expected == 0;
}

Tensor Tensor::transpose(int axis_a, int axis_b) const {
  const std::size_t a = resolve_axis(axis_a, rank());
  const std::size_t b = resolve_axis(axis_b, rank());
  Shape shape = shape_;
  Strides strides = strides_;
  std::swap(shape[a], shape[b]);
  std::swap(strides[a], strides[b]);
  return {buffer_, dtype_, std::move(shape), std::move(strides), byte_offset_};
}

Tensor Tensor::slice(const Slices& slices) const {
  const Box box = resolve_slices(slices, shape_);
  Shape shape = sliced_shape(box, slices);
  if (volume(box) == 0) return wrap(buffer_, dtype_, std::move(shape));

  const DTypeInfo& type = dtype_info(dtype_);
  const std::int64_t first = first_offset(box, strides_);
  if (first % type.block_elements != 0) fail_splits_blocks(dtype_);
  Strides strides;
  for (std::size_t axis = 0; axis < rank(); ++axis) {
    if (axis >= slices.size() || !slices[axis].drop_axis) {
      strides.push_back(strides_[axis] * box[axis].step);
    }
  }
  return {buffer_, dtype_, std::move(shape), std::move(strides),
          byte_offset_ + bytes_of(type, first)};
}

Tensor Tensor::reshape(Shape shape) const {
  if (!is_contiguous()) {
    fail(ErrorCode::InvalidArgument, "cannot reshape a strided view; call contiguous() first");
  }
  const Shape asked = shape;
  if (const auto free = std::ranges::find(shape, -1); free != shape.end()) {
    *free = 1;
    *free = elements() / std::max<std::int64_t>(element_count(shape), 1);
  }
  if (element_count(shape) != elements()) {
    fail(ErrorCode::ShapeMismatch, "cannot reshape {} to {}", to_string(shape_), to_string(asked));
  }
  return wrap(buffer_, dtype_, std::move(shape), {}, byte_offset_);
}

void Tensor::require_cpu() const {
  if (device().kind == DeviceKind::Cpu) return;
  fail(ErrorCode::InvalidArgument, "the values are on {}; bring them to the cpu with to({{}})",
       to_string(device()));
}

void Tensor::require_span(DType dtype) const {
  require_cpu();
  if (dtype != dtype_) {
    fail(ErrorCode::InvalidArgument, "a {} tensor has no span of {}; use values() or cast()",
         to_string(dtype_), to_string(dtype));
  }
  if (!is_contiguous()) {
    fail(ErrorCode::InvalidArgument, "a strided view has no span; use values() or contiguous()");
  }
  if (reinterpret_cast<std::uintptr_t>(data()) % dtype_info(dtype).alignment != 0) {
    fail(ErrorCode::InvalidArgument, "the memory is not aligned for {}; use values() or cast()",
         to_string(dtype));
  }
}

std::int64_t Tensor::offset_of(std::int64_t index) const noexcept {
  std::int64_t offset = 0;
  for (std::size_t axis = rank(); axis-- > 0 && index != 0;) {
    offset += index % shape_[axis] * strides_[axis];
    index /= shape_[axis];
  }
  return offset;
}

}  // namespace loadstone
