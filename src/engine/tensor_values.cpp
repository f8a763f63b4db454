// The members of `Tensor` that convert or copy values.

#include <array>
#include <cstring>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "kernels/cast.h"
#include "loadstone/open.h"

namespace loadstone {

Tensor Tensor::contiguous() const { return is_contiguous() ? *this : cast(dtype_); }

Tensor Tensor::cast(DType dtype) const {
  return open(TensorMap{{"", *this}}).load("", {.dtype = dtype, .device = device()});
}

Tensor Tensor::to(Device device) const {
  if (device == this->device()) return *this;
  return open(TensorMap{{"", *this}}).load("", {.device = device});
}

void Tensor::read_element(std::int64_t offset, DType as, void* out) const {
  const DTypeInfo& type = dtype_info(dtype_);
  const std::int64_t block = type.block_elements;
  const std::int64_t within = (offset % block + block) % block;
  const std::byte* in = data() + bytes_of(type, offset - within);
  if (dtype_ == DType::Bool && as == DType::Bool) {
    *static_cast<bool*>(out) = *in != std::byte{0};
    return;
  }
  const kernels::CastKernel kernel =
      kernels::find_reference_cast(dtype_, block == 1 ? as : DType::F32);
  if (kernel == nullptr) {
    fail(ErrorCode::Unsupported, "there is no conversion from {} to {}", type.name, to_string(as));
  }
  if (block == 1) {
    kernel(in, static_cast<std::byte*>(out), 1);
    return;
  }
  // By way of F32, so that a neighbour in the block cannot be out of an integer's range.
  std::array<float, kMostBlockElements> decoded;
  const auto bytes = std::as_writable_bytes(std::span(decoded));
  kernel(in, bytes.data(), block);
  kernels::find_reference_cast(DType::F32, as)(&bytes[within * sizeof(float)],
                                               static_cast<std::byte*>(out), 1);
}

}  // namespace loadstone
