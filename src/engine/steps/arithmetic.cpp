// Steps that make values by plain arithmetic.

#include <cstring>

#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"

namespace loadstone::engine {
namespace {

class Zeros final : public Step {
 public:
  using Step::Step;

  void produce(const Box& box, std::byte* out, Worker& /*worker*/) const override {
    std::memset(out, 0, bytes(box));
  }
};

class WeightedSum final : public DerivedStep {
 public:
  WeightedSum(const std::vector<StepPtr>& inputs, std::vector<float> weights)
      : DerivedStep(DType::F32, inputs.front()->shape(), inputs), weights_(std::move(weights)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    Scratch for_sums(worker);
    Scratch for_terms(worker);
    in_pieces(*this, box, out, kCacheTileFloats, 1, [&](const Box& piece, std::byte* to) {
      const std::span sums(produce_floats(input(), piece, worker, for_sums), volume(piece));
      const float first_weight = weights_.front();
      for (float& sum : sums) sum *= first_weight;
      for (std::size_t i = 1; i < weights_.size(); ++i) {
        const float* term = produce_floats(input(i), piece, worker, for_terms);
        const float weight = weights_[i];
        for (float& sum : sums) sum += weight * *term++;
      }
      std::memcpy(to, sums.data(), sums.size_bytes());
    });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(box));
  }

 private:
  std::vector<float> weights_;
};

}  // namespace

StepPtr zeros_step(DType dtype, const Shape& shape) {
  return std::make_shared<Zeros>(dtype, shape);
}

StepPtr weighted_sum_step(std::vector<StepPtr> inputs, std::vector<float> weights) {
  for (StepPtr& input : inputs) input = cast_step(input, DType::F32);
  return std::make_shared<WeightedSum>(inputs, std::move(weights));
}

}  // namespace loadstone::engine
