// Tensors to and from numpy arrays, which the package turns into every other framework's.

#include "binding.h"

#include <nanobind/ndarray.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <vector>

namespace loadstone::python {
namespace {

static_assert(sizeof(npy_intp) == sizeof(std::int64_t));

PyArrayObject* as_array(nb::handle object) {
  if (PyArray_Check(object.ptr()) == 0) throw nb::type_error("expected a numpy array");
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

Shape shape_of(PyArrayObject* array) {
  return {PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array)};
}

nb::object numpy_dtype(std::string_view name) {
  return call(import_module("loadstone._dtypes").attr("numpy_dtype"), name);
}

nb::object numpy_dtype(DType dtype) {
  // Guarded by the GIL, and never freed, since it outlives the interpreter.
  static std::vector<nb::handle> known(dtypes().size() + 1);
  nb::handle& slot = known.at(static_cast<std::size_t>(dtype));
  if (!slot.is_valid()) slot = numpy_dtype(dtype_info(dtype).long_name).release();
  return nb::borrow(slot);
}

/// The deleter of a buffer that a framework allocated, by which its array is found again.
struct FrameworkArray {
  Shared array;
  void operator()(const void* /*data*/) { array.reset(); }
};

/// The dtype and the shape of a tensor's array.
struct ArrayType {
  nb::object dtype;
  Shape shape;
  bool is_unpacked = false;  ///< Whether values of a few bits get a byte each, in a copy.
};

ArrayType array_type(DType dtype, Shape shape, bool paired_fp4) {
  const DTypeInfo& type = dtype_info(dtype);
  if (type.kind == DTypeKind::Quantized) {
    shape.back() = static_cast<std::int64_t>(byte_count(dtype, {shape.back()}));
    return {numpy_dtype(DType::U8), std::move(shape)};
  }
  if (paired_fp4 && dtype == DType::F4 && shape.back() % 2 == 0) {
    shape.back() /= 2;
    return {numpy_dtype("float4_e2m1fn_x2"), std::move(shape)};
  }
  return {numpy_dtype(dtype), std::move(shape), type.block_elements > 1};
}

nb::object make_array(const Tensor& memory, nb::object dtype, const Shape& shape) {
  auto buffer = std::make_unique<Buffer>(memory.buffer());
  nb::capsule owner(buffer.get(), [](void* held) noexcept { delete static_cast<Buffer*>(held); });
  std::ignore = buffer.release();
  nb::object array = nb::steal(PyArray_NewFromDescr(
      &PyArray_Type, reinterpret_cast<PyArray_Descr*>(dtype.release().ptr()),
      static_cast<int>(shape.size()), reinterpret_cast<const npy_intp*>(shape.data()), nullptr,
      memory.data(), NPY_ARRAY_CARRAY, nullptr));
  if (!array.is_valid() || PyArray_SetBaseObject(as_array(array), owner.release().ptr()) != 0) {
    throw nb::python_error();
  }
  return array;
}

/// Copies `count` values of `bits` bits between two little-endian bit streams, in which they are
/// `in_step` and `out_step` bits apart.
void restride_bits(const std::byte* in, unsigned in_step, std::byte* out, unsigned out_step,
                   unsigned bits, std::int64_t count) {
  unsigned read = 0;
  unsigned read_bits = 0;
  unsigned pending = 0;
  unsigned pending_bits = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    if (read_bits < in_step) {
      read |= std::to_integer<unsigned>(*in++) << read_bits;
      read_bits += 8;
    }
    pending |= (read & ((1U << bits) - 1)) << pending_bits;
    read >>= in_step;
    read_bits -= in_step;
    pending_bits += out_step;
    if (pending_bits >= 8) {
      *out++ = static_cast<std::byte>(pending);
      pending >>= 8U;
      pending_bits -= 8;
    }
  }
}

unsigned bits_of(const DTypeInfo& type) { return 8 * type.block_bytes / type.block_elements; }

/// Strides are in elements. `owner` keeps the memory valid.
Tensor from_address(nb::object owner, std::uintptr_t address, DType dtype, Shape shape,
                    Strides strides, Device device = {}) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): frameworks give addresses as integers.
  return Tensor::wrap(reinterpret_cast<const void*>(address), dtype, std::move(shape),
                      std::move(strides), share(std::move(owner)), device);
}

/// The array's strides are multiples of its item size.
Tensor from_array(const nb::object& object, std::string_view dtype_name) {
  PyArrayObject* array = as_array(object);
  const DTypeInfo& type = dtype_info(parse_dtype(dtype_name));
  Strides strides(PyArray_STRIDES(array), PyArray_STRIDES(array) + PyArray_NDIM(array));
  for (std::int64_t& stride : strides) stride /= PyArray_ITEMSIZE(array);
  Tensor view =
      from_address(object, reinterpret_cast<std::uintptr_t>(PyArray_DATA(array)),
                   type.block_elements == 1 ? type.dtype : DType::U8, shape_of(array), strides);
  if (type.block_elements == 1) return view;
  return without_gil([&] {
    Tensor packed = Tensor::empty(type.dtype, view.shape());
    restride_bits(view.contiguous().data(), 8, packed.data(), bits_of(type), bits_of(type),
                  view.elements());
    return packed;
  });
}

/// numpy exports no DLPack for the dtypes of ml_dtypes.
nb::ndarray<nb::array_api> to_dlpack(nb::handle object, std::uint8_t type_code) {
  PyArrayObject* array = as_array(object);
  const std::vector<std::size_t> shape(PyArray_DIMS(array),
                                       PyArray_DIMS(array) + PyArray_NDIM(array));
  const nb::dlpack::dtype dtype{type_code, static_cast<std::uint8_t>(8 * PyArray_ITEMSIZE(array)),
                                1};
  return {PyArray_DATA(array),   shape.size(), shape.data(), object, nullptr, dtype,
          nb::device::cpu::value};
}

}  // namespace

nb::object to_array(const Tensor& tensor, bool paired_fp4) {
  const DTypeInfo& type = dtype_info(tensor.dtype());
  if (tensor.device() == Device{} && type.block_elements == 1) {
    return make_array(tensor, numpy_dtype(type.dtype), tensor.shape());
  }
  if (const auto* held = std::get_deleter<FrameworkArray>(tensor.buffer().owner())) {
    return nb::borrow(held->array.get());
  }
  const ArrayType array = array_type(type.dtype, tensor.shape(), paired_fp4);
  if (tensor.device() != Device{}) {
    return call(import_module("loadstone._frameworks").attr("OnDevice"), array.dtype, array.shape,
                to_string(tensor.device()));
  }
  if (!array.is_unpacked) return make_array(tensor, array.dtype, array.shape);
  const Tensor spread = without_gil([&] {
    Tensor bytes = Tensor::empty(DType::U8, tensor.shape());
    restride_bits(tensor.data(), bits_of(type), bytes.data(), 8, bits_of(type), tensor.elements());
    return bytes;
  });
  return make_array(spread, array.dtype, array.shape);
}

Allocator to_allocator(nb::object allocate) {
  if (allocate.is_none()) return {};
  return [function = share(std::move(allocate))](const TensorInfo& info, Device device) {
    if (device.kind == DeviceKind::Cpu) return Buffer();
    const Gil gil;
    const ArrayType type = array_type(info.dtype, info.shape, true);  // Only torch allocates.
    const nb::object made = call(function.get(), type.dtype, type.shape, to_string(device));
    if (made.is_none()) return Buffer();
    auto [array, address] = nb::cast<std::pair<nb::object, std::uintptr_t>>(made);
    const auto* data = reinterpret_cast<const void*>(address);  // NOLINT(performance-no-int-to-ptr)
    return Buffer(data, info.bytes, {data, FrameworkArray{share(std::move(array))}}, device);
  };
}

TensorMap to_tensor_map(const std::vector<std::string>& names, nb::handle tensors) {
  TensorMap map;
  auto name = names.begin();
  for (const nb::handle tensor : tensors) {
    map.emplace_hint(map.end(), *name++, nb::cast<const Tensor&>(tensor));
  }
  return map;
}

void bind_arrays(nb::module_& module) {
  if (_import_array() < 0) throw nb::python_error();
  nb::class_<Tensor>(module, "Tensor")
      .def_static("from_array", from_array)
      .def_static("from_address",
                  [](nb::object owner, std::uintptr_t address, std::string_view dtype, Shape shape,
                     Strides strides, std::string_view device) {
                    return from_address(std::move(owner), address, parse_dtype(dtype),
                                        std::move(shape), std::move(strides), parse_device(device));
                  })
      .def_prop_ro("bytes", &Tensor::bytes);
  module.def("to_dlpack", to_dlpack);
}

}  // namespace loadstone::python
