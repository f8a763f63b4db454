// Tensors: their layout, their views and their values.

#include "values.h"

namespace loadstone::capi {
namespace {

Tensor wrapped(const loadstone_layout& layout, Lease lease) {
  const DType dtype = to_dtype(layout.dtype);
  const Shape shape = to_shape(layout.shape, layout.rank);
  if (layout.data == nullptr && byte_count(dtype, shape) != 0) fail_argument("data is NULL");
  return Tensor::wrap(layout.data, dtype, shape,
                      layout.strides != nullptr ? to_shape(layout.strides, layout.rank) : Strides(),
                      std::make_shared<Lease>(std::move(lease)), to_device(layout.device));
}

void read_floats(const Tensor& tensor, std::int64_t first, std::span<float> out) {
  const std::int64_t block = dtype_info(tensor.dtype()).block_elements;
  const std::int64_t count = std::ssize(out);
  if (tensor.is_contiguous() && first % block == 0 && count % block == 0) {
    const Tensor part = tensor.reshape({tensor.elements()}).slice({{first, first + count}});
    open(TensorMap{{"", part}}).load_into({{"", Tensor::wrap(out, {count})}}, {.threads = 1});
    return;
  }
  const Values<float> values = tensor.values<float>();
  std::ranges::copy_n(values.begin() + first, count, out.begin());
}

}  // namespace
}  // namespace loadstone::capi

using namespace loadstone;
using namespace loadstone::capi;

void loadstone_tensor_release(loadstone_tensor* tensor) { delete tensor; }

loadstone_status loadstone_tensor_layout(const loadstone_tensor* tensor, loadstone_layout* out,
                                         loadstone_error* error) {
  return guarded(error, [&] {
    const Tensor& held = inside(tensor);
    give({.size = 0,
          .data = held.data(),
          .dtype = static_cast<loadstone_dtype>(held.dtype()),
          .rank = static_cast<std::int32_t>(held.rank()),
          .shape = held.shape().data(),
          .strides = held.strides().data(),
          .device = {static_cast<std::int32_t>(held.device().kind), held.device().index},
          .bytes = held.bytes(),
          .is_contiguous = held.is_contiguous() ? 1 : 0,
          .reserved = 0},
         out);
  });
}

loadstone_status loadstone_tensor_empty(loadstone_dtype dtype, const int64_t* shape, int32_t rank,
                                        loadstone_device device, loadstone_tensor** out,
                                        loadstone_error* error) {
  return giving(out, error, [&] {
    return Tensor::empty(to_dtype(dtype), to_shape(shape, rank), to_device(device));
  });
}

loadstone_status loadstone_tensor_wrap(const loadstone_layout* layout, loadstone_release_fn release,
                                       void* user, loadstone_tensor** out, loadstone_error* error) {
  Lease lease(release, user);
  return giving(out, error,
                [&] { return wrapped(taken(&required(layout, "layout")), std::move(lease)); });
}

loadstone_status loadstone_tensor_slice(const loadstone_tensor* tensor,
                                        const loadstone_range* ranges, size_t count,
                                        loadstone_tensor** out, loadstone_error* error) {
  return giving(out, error, [&] { return inside(tensor).slice(to_slices(ranges, count)); });
}

loadstone_status loadstone_tensor_transpose(const loadstone_tensor* tensor, int axis_a, int axis_b,
                                            loadstone_tensor** out, loadstone_error* error) {
  return giving(out, error, [&] { return inside(tensor).transpose(axis_a, axis_b); });
}

loadstone_status loadstone_tensor_copy(const loadstone_tensor* tensor, loadstone_dtype dtype,
                                       loadstone_device device, loadstone_tensor** out,
                                       loadstone_error* error) {
  return giving(out, error, [&] {
    return open(TensorMap{{"", inside(tensor)}})
        .load("", {.dtype = to_optional_dtype(dtype), .device = to_device(device)});
  });
}

loadstone_status loadstone_tensor_read_floats(const loadstone_tensor* tensor, int64_t first,
                                              size_t count, float* out, loadstone_error* error) {
  return guarded(error, [&] {
    const std::int64_t elements = inside(tensor).elements();
    if (first < 0 || first > elements || std::cmp_greater(count, elements - first)) {
      fail_argument("a tensor of " + std::to_string(elements) + " values has no " +
                    std::to_string(count) + " from value " + std::to_string(first) + " on");
    }
    if (count != 0) read_floats(inside(tensor), first, items(out, count, "out"));
  });
}
