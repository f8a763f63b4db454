#include "engine/steps/first_pass.h"

#include "engine/steps/steps.h"

namespace loadstone::engine {

FirstPass::FirstPass(const StepPtr& values)
    : DerivedStep(values->dtype(), values->shape(), values) {
  declare_first_pass();
}

void FirstPass::keep(const Tensor& values) const {
  const std::lock_guard lock(mutex_);
  if (is_done_) return;
  kept_ = memory_step(values);
  is_done_ = true;
}

void FirstPass::produce(const Box& box, std::byte* out, Worker& worker) const {
  (is_done_ ? *kept_ : input()).produce(box, out, worker);
}

}  // namespace loadstone::engine
