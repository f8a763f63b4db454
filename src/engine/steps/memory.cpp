#include <algorithm>
#include <cmath>

#include "core/messages.h"
#include "device/accelerator.h"
#include "engine/steps/steps.h"

namespace loadstone::engine {
namespace {

class InMemory final : public Step {
 public:
  explicit InMemory(Tensor tensor)
      : Step(tensor.dtype(), tensor.shape()), tensor_(std::move(tensor)) {}

  void produce(const Box& box, std::byte* out, Worker& /*worker*/) const override {
    if (is_dense(box, tensor_.strides())) {
      std::copy_n(first_value(box), bytes(box), out);
      return;
    }
    const Shape counts = shape_of(box);
    copy_values(type(), counts, first_value(box), stepped_strides(box, tensor_.strides()), out,
                row_major_strides(counts));
  }

  const std::byte* peek(const Box& box, Worker& /*worker*/) const override {
    return is_dense(box, tensor_.strides()) ? first_value(box) : nullptr;
  }

  AxisOrder storage_order() const override {
    AxisOrder order = Step::storage_order();
    // An axis of length 1 may have any stride, even the one that no integer can negate.
    std::ranges::stable_sort(order, {}, [&](std::size_t axis) {
      return std::abs(static_cast<double>(tensor_.strides()[axis]));
    });
    return order;
  }

 private:
  const std::byte* first_value(const Box& box) const {
    return tensor_.data() + bytes_of(type(), first_offset(box, tensor_.strides()));
  }

  Tensor tensor_;
};

/// Reads it as from a file.
StepPtr device_step(const Tensor& tensor, device::SynchronizedDevices* synchronized) {
  formats::Layout layout{
      .source = device::buffer_source(tensor.buffer(), synchronized),
      .offset = static_cast<std::uint64_t>(tensor.data() - tensor.buffer().data())};
  if (!tensor.is_contiguous()) layout.strides = tensor.strides();
  if (std::ranges::any_of(layout.strides, [](std::int64_t stride) { return stride < 0; })) {
    fail(ErrorCode::Unsupported, "a tensor on {} cannot be read with negative strides",
         to_string(tensor.device()));
  }
  return laid_out_step(layout, tensor.dtype(), tensor.shape());
}

}  // namespace

StepPtr memory_step(const Tensor& tensor, device::SynchronizedDevices* synchronized) {
  if (tensor.device().kind != DeviceKind::Cpu) return device_step(tensor, synchronized);
  return std::make_shared<InMemory>(
      has_whole_rows(tensor.dtype(), tensor.shape()) ? tensor : tensor.reshape({-1}));
}

}  // namespace loadstone::engine
