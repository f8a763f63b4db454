#include <algorithm>
#include <cmath>

#include "device/allocate.h"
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

}  // namespace

StepPtr memory_step(const Tensor& tensor) {
  device::require_supported(tensor.device());
  return std::make_shared<InMemory>(
      has_whole_rows(tensor.dtype(), tensor.shape()) ? tensor : tensor.reshape({-1}));
}

}  // namespace loadstone::engine
