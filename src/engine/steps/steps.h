#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "device/accelerator.h"
#include "engine/steps/step.h"
#include "formats/layout.h"
#include "loadstone/tensor.h"

// Every kind of step. The arguments have been checked: see the views in engine/.

namespace loadstone::engine {

/// The shape that a step has for a tensor of this shape.
inline Shape step_shape(DType dtype, const Shape& shape) {
  return has_whole_rows(dtype, shape) ? shape : Shape{element_count(shape)};
}

/// Bytes in a source. `strides` do not grow from axis to axis, and if there are none it is
/// row-major.
StepPtr stored_step(std::shared_ptr<const Source> source, std::uint64_t offset, DType dtype,
                    const Shape& shape, Strides strides = {}, bool sequential = false);
/// Makes up to `most` row-major `stored_step`s in one allocation, which lasts as long as any of
/// them.
class StoredSteps {
 public:
  explicit StoredSteps(std::size_t most);
  StepPtr add(std::shared_ptr<const Source> source, std::uint64_t offset, DType dtype,
              const Shape& shape);

 private:
  class Block;
  std::shared_ptr<Block> block_;
};

StepPtr laid_out_step(const formats::Layout& layout, DType dtype, const Shape& shape);
/// For a tensor on a device, `synchronized` is as in `device::buffer_source`.
StepPtr memory_step(const Tensor& tensor, device::SynchronizedDevices* synchronized = nullptr);
/// `dtype` is one whose zero has no bit set.
StepPtr zeros_step(DType dtype, const Shape& shape);
/// Serves boxes from a copy of the whole input, for an input that is read many times or with gaps.
/// The copy is in memory only while boxes are being asked for.
StepPtr resident_step(const StepPtr& input);

StepPtr slice_step(const StepPtr& input, Box box);
StepPtr transpose_step(const StepPtr& input, std::size_t axis_a, std::size_t axis_b);
/// The same row-major values. In a packed dtype, the rows of both shapes hold whole blocks.
StepPtr reshape_step(const StepPtr& input, const Shape& shape);
StepPtr concat_step(const std::vector<StepPtr>& inputs, std::size_t axis);

/// Throws if there is no such conversion.
StepPtr cast_step(const StepPtr& input, DType dtype);
/// The sum of inputs of one shape, each times its weight. It is worked out in F32, in order.
StepPtr weighted_sum_step(std::vector<StepPtr> inputs, std::vector<float> weights);
StepPtr byteswap_step(const StepPtr& input);
/// Serves any box from a step that makes only whole blocks of the last axis, or whole rows.
StepPtr from_whole_blocks_step(const StepPtr& maker, std::int64_t block);

}  // namespace loadstone::engine
