#include "engine/steps/partitioned.h"

#include <atomic>
#include <mutex>

#include "engine/steps/steps.h"

namespace loadstone::engine {
namespace {

using PartitionPtr = std::shared_ptr<const formats::Partition>;

/// A fragment whose layout is found by the first thread that wants its values. Planning never does
/// that, since it runs on one thread, and each search may be a round trip.
class LocatedOnDemand final : public Step {
 public:
  LocatedOnDemand(std::shared_ptr<const formats::Fragment> fragment, DType dtype)
      : Step(dtype, shape_of(fragment->box)), fragment_(std::move(fragment)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    located().produce(box, out, worker);
  }

  const std::byte* peek(const Box& box, Worker& worker) const override {
    return located().peek(box, worker);
  }

  std::optional<Extent> extent(const Box& box) const override {
    if (is_located_) return located_->extent(box);
    const formats::Layout& around = fragment_->layout;
    return Extent{around.source.get(), around.offset, around.room, shape_of(box) == shape(), false};
  }

  const Source* source() const noexcept override { return fragment_->layout.source.get(); }

 private:
  const Step& located() const {
    if (!is_located_) {
      const std::lock_guard lock(mutex_);
      if (!located_) located_ = laid_out_step(fragment_->locate(), dtype(), shape());
      is_located_ = true;
    }
    return *located_;
  }

  std::shared_ptr<const formats::Fragment> fragment_;
  mutable std::mutex mutex_;
  mutable std::atomic<bool> is_located_ = false;
  mutable StepPtr located_;
};

StepPtr step_of_fragment(const PartitionPtr& partition, std::size_t index, DType dtype) {
  const formats::Fragment& fragment = partition->fragments[index];
  if (!fragment.locate) return laid_out_step(fragment.layout, dtype, shape_of(fragment.box));
  return std::make_shared<LocatedOnDemand>(
      std::shared_ptr<const formats::Fragment>(partition, &fragment), dtype);
}

/// `fragments` keeps each fragment's step, since several cells may be cut from one.
StepPtr step_of_cell(const PartitionPtr& partition, const formats::Cell& cell, DType dtype,
                     std::vector<StepPtr>& fragments) {
  if (cell.slabs.empty()) {
    StepPtr& step = fragments[cell.fragment];
    if (!step) step = step_of_fragment(partition, cell.fragment, dtype);
    const bool is_all =
        cell.within_fragment == whole(shape_of(partition->fragments[cell.fragment].box));
    return is_all ? step : slice_step(step, cell.within_fragment);
  }
  std::vector<StepPtr> slabs;
  slabs.reserve(cell.slabs.size());
  for (const formats::Cell& slab : cell.slabs) {
    slabs.push_back(step_of_cell(partition, slab, dtype, fragments));
  }
  return concat_step(slabs, cell.axis);
}

StepPtr joined_fragments(const PartitionPtr& partition, DType dtype, const Shape& shape) {
  if (partition->fragments.empty()) return zeros_step(dtype, step_shape(dtype, shape));
  std::vector<StepPtr> fragments(partition->fragments.size());
  StepPtr joined = step_of_cell(partition, partition->arrangement.whole, dtype, fragments);
  return partition->shape == shape ? joined : reshape_step(joined, shape);
}

}  // namespace

Partitioned::Partitioned(PartitionPtr partition, DType dtype, const Shape& shape)
    : DerivedStep(dtype, step_shape(dtype, shape), joined_fragments(partition, dtype, shape)),
      partition_(std::move(partition)) {}

StepPtr Partitioned::fragment_step(std::size_t index) const {
  return step_of_fragment(partition_, index, dtype());
}

}  // namespace loadstone::engine
