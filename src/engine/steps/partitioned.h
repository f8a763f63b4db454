#pragma once

#include <memory>

#include "engine/steps/step.h"
#include "formats/partition.h"

namespace loadstone::engine {

/// A tensor that is stored in fragments. It reads only those that a box meets, and no replica.
class Partitioned final : public DerivedStep {
 public:
  Partitioned(std::shared_ptr<const formats::Partition> partition, DType dtype, const Shape& shape);

  /// Null if the step is any other, as it is once a view has changed the tensor's values.
  static const Partitioned* behind(const Step& step) {
    return dynamic_cast<const Partitioned*>(&step);
  }

  const formats::Partition& partition() const noexcept { return *partition_; }
  /// The values of one of the partition's fragments.
  StepPtr fragment_step(std::size_t index) const;

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    input().produce(box, out, worker);
  }
  const std::byte* peek(const Box& box, Worker& worker) const override {
    return input().peek(box, worker);
  }
  std::optional<Extent> extent(const Box& box) const override { return input().extent(box); }

 private:
  std::shared_ptr<const formats::Partition> partition_;
};

}  // namespace loadstone::engine
