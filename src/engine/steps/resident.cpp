#include "engine/steps/resident.h"

#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"

namespace loadstone::engine {
namespace {

class ResidentCopy final : public Step {
 public:
  explicit ResidentCopy(const StepPtr& input)
      : Step(input->dtype(), input->shape(), {input}), strides_(row_major_strides(shape())) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    const std::shared_ptr<const Tensor> copy = copy_.get(worker, [&] { return load(worker); });
    const Shape wanted = shape_of(box);
    copy_values(type(), wanted, copy->data() + bytes_of(type(), first_offset(box, strides_)),
                stepped_strides(box, strides_), out, row_major_strides(wanted));
  }

 private:
  Tensor load(Worker& worker) const {
    Tensor copy = Tensor::empty(dtype(), shape());
    in_pieces(
        *this, whole(shape()), copy.data(), kCacheTileFloats, type().block_elements,
        [&](const Box& piece, std::byte* to) { inputs().front()->produce(piece, to, worker); });
    return copy;
  }

  Strides strides_;
  Resident copy_;
};

}  // namespace

StepPtr resident_step(const StepPtr& input) { return std::make_shared<ResidentCopy>(input); }

}  // namespace loadstone::engine
