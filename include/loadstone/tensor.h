#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "loadstone/device.h"
#include "loadstone/dtype.h"
#include "loadstone/export.h"
#include "loadstone/memory.h"

namespace loadstone {

/// For each axis, the distance between neighbours, in elements. May be zero or negative.
using Strides = std::vector<std::int64_t>;

/// A part of one axis, with the meaning of Python's `start:stop:step`: negative bounds count from
/// the end, and bounds past an end are clamped. `{}` is the whole axis. `step` is positive.
struct Slice {
  std::int64_t start = 0;
  std::optional<std::int64_t> stop{};
  std::int64_t step = 1;
  bool drop_axis = false;  ///< Set by `at`.

  /// Python's `[index]`: one position, which must exist, and the axis goes.
  static Slice at(std::int64_t index) { return {.start = index, .drop_axis = true}; }
};

/// One slice for each leading axis; the other axes stay whole.
using Slices = std::vector<Slice>;

template <Element T>
class Values;

/// A dtype, a shape and strides over a shared buffer. Copies and views share the bytes, and hold
/// nothing else: neither another tensor nor the checkpoint. Negative axes count from the end.
///
/// A view of a packed dtype (FP4, FP6) must keep its blocks whole; `cast` it first otherwise.
class LOADSTONE_API Tensor {
 public:
  /// An F32 tensor of shape [0].
  Tensor() = default;

  /// Uninitialised row-major memory of its own, 64-byte aligned.
  static Tensor empty(DType dtype, Shape shape, Device device = {});

  /// A view of `buffer`, whose first element lies `byte_offset` bytes in. No `strides` means
  /// row-major. Throws if an element lies outside the buffer.
  static Tensor wrap(Buffer buffer, DType dtype, Shape shape, Strides strides = {},
                     std::size_t byte_offset = 0);

  /// A view of memory whose extent only the shape and the strides tell. `owner` is as a `Buffer`'s.
  static Tensor wrap(const void* first, DType dtype, Shape shape, Strides strides,
                     std::shared_ptr<const void> owner, Device device = {});

  /// A row-major view of the caller's `values`, which must outlive it.
  template <std::ranges::contiguous_range Range>
    requires std::ranges::borrowed_range<Range> && Element<std::ranges::range_value_t<Range>>
  static Tensor wrap(Range&& values, Shape shape) {
    const std::span all(values);
    return wrap_exactly(Buffer(all.data(), all.size_bytes()),
                        dtype_of<std::ranges::range_value_t<Range>>, std::move(shape));
  }

  DType dtype() const noexcept { return dtype_; }
  const Shape& shape() const noexcept { return shape_; }
  const Strides& strides() const noexcept { return strides_; }
  std::size_t rank() const noexcept { return shape_.size(); }
  std::int64_t elements() const { return element_count(shape_); }
  /// The size of the values, were they contiguous.
  std::uint64_t bytes() const { return byte_count(dtype_, shape_); }
  Device device() const noexcept { return buffer_.device(); }
  const Buffer& buffer() const noexcept { return buffer_; }
  /// The first element.
  std::byte* data() const noexcept { return buffer_.data() + byte_offset_; }
  bool is_contiguous() const noexcept;

  Tensor transpose(int axis_a = -2, int axis_b = -1) const;
  Tensor slice(const Slices& slices) const;
  /// One dimension may be -1. Throws unless the tensor is contiguous.
  Tensor reshape(Shape shape) const;

  /// This tensor if it is row-major, else a copy that is.
  Tensor contiguous() const;
  /// A row-major copy in `dtype`, by the rules of `Checkpoint::cast`, but with no warnings.
  Tensor cast(DType dtype) const;
  /// This tensor if it is on the device, else a row-major copy there. `to({})` is to the cpu.
  Tensor to(Device device) const;

  /// The values in row-major order, converted to `T`, over any strides. The range shares the bytes,
  /// which must be on the cpu.
  template <Element T>
  Values<T> values() const {
    return Values<T>(*this);
  }

  /// The values in place. Throws unless the tensor is on the cpu, contiguous, aligned and of `T`'s
  /// dtype. A span owns nothing, so a temporary tensor has none.
  template <Element T>
  std::span<T> span() const& {
    require_span(dtype_of<T>);
    return {reinterpret_cast<T*>(data()), static_cast<std::size_t>(elements())};
  }
  template <Element T>
  std::span<T> span() const&& = delete;

 private:
  template <Element T>
  friend class Values;

  Tensor(Buffer buffer, DType dtype, Shape shape, Strides strides, std::size_t byte_offset);
  static Tensor wrap_exactly(Buffer buffer, DType dtype, Shape shape);
  void require_cpu() const;
  void require_span(DType dtype) const;
  /// The distance in elements from `data()` to the `index`-th value in row-major order.
  std::int64_t offset_of(std::int64_t index) const noexcept;
  void read_element(std::int64_t offset, DType as, void* out) const;

  Buffer buffer_;
  std::size_t byte_offset_ = 0;
  DType dtype_ = DType::F32;
  Shape shape_{0};
  Strides strides_{1};
};

using TensorMap = std::map<std::string, Tensor, std::less<>>;

/// A random-access range over a tensor's values. Reading a value that an integer `T` cannot hold
/// throws. Iterators stay valid while any copy of the range lives.
template <Element T>
class Values : public std::ranges::view_interface<Values<T>> {
 public:
  class Iterator {
   public:
    using iterator_concept = std::random_access_iterator_tag;
    using iterator_category = std::input_iterator_tag;
    using value_type = T;
    using difference_type = std::int64_t;
    using reference = T;
    using pointer = void;

    Iterator() = default;

    T operator*() const {
      T value{};
      if (tensor_->dtype() == dtype_of<T> && dtype_of<T> != DType::Bool) {
        std::memcpy(&value, tensor_->data() + offset_ * std::int64_t{sizeof(T)}, sizeof(T));
      } else {
        tensor_->read_element(offset_, dtype_of<T>, &value);
      }
      return value;
    }
    T operator[](difference_type n) const { return *(*this + n); }

    Iterator& operator++() {
      if (--left_in_row_ <= 0) return *this += 1;
      ++index_;
      offset_ += tensor_->strides().back();
      return *this;
    }
    Iterator& operator--() { return *this += -1; }
    Iterator operator++(int) { return std::exchange(*this, ++Iterator(*this)); }
    Iterator operator--(int) { return std::exchange(*this, *this - 1); }
    Iterator& operator+=(difference_type n) { return *this = Iterator(tensor_, index_ + n); }
    Iterator& operator-=(difference_type n) { return *this += -n; }

    friend Iterator operator+(Iterator it, difference_type n) { return it += n; }
    friend Iterator operator+(difference_type n, Iterator it) { return it += n; }
    friend Iterator operator-(Iterator it, difference_type n) { return it -= n; }
    friend difference_type operator-(const Iterator& a, const Iterator& b) {
      return a.index_ - b.index_;
    }
    friend bool operator==(const Iterator& a, const Iterator& b) { return a.index_ == b.index_; }
    friend auto operator<=>(const Iterator& a, const Iterator& b) { return a.index_ <=> b.index_; }

   private:
    friend class Values;

    Iterator(const Tensor* tensor, std::int64_t index) : tensor_(tensor), index_(index) {
      const std::int64_t row = tensor->rank() == 0 ? 1 : tensor->shape().back();
      if (row == 0) return;
      left_in_row_ = row - index % row;
      offset_ = tensor->offset_of(index);
    }

    const Tensor* tensor_ = nullptr;
    std::int64_t index_ = 0;
    std::int64_t offset_ = 0;
    std::int64_t left_in_row_ = 0;
  };

  explicit Values(Tensor tensor) : tensor_(std::make_shared<const Tensor>(std::move(tensor))) {
    tensor_->require_cpu();
  }

  Iterator begin() const { return Iterator(tensor_.get(), 0); }
  Iterator end() const { return Iterator(tensor_.get(), tensor_->elements()); }

 private:
  std::shared_ptr<const Tensor> tensor_;
};

}  // namespace loadstone
