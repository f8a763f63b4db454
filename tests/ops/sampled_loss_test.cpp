#include "schemes/ggml/sampled_loss.h"

#include <cmath>
#include <random>

#include "core/stop.h"
#include "engine/steps/steps.h"
#include "loadstone/loadstone.h"
#include "support/model.h"

namespace loadstone::test {
namespace sampled_loss_test {

using schemes::LossQuestion;
using schemes::sample_losses;

class SampledLosses : public testing::Test {
 protected:
  static constexpr std::int64_t kExperts = 3;
  static constexpr std::int64_t kRows = 64;
  static constexpr std::int64_t kColumns = 256;
  static constexpr schemes::Sampling kAll{.share = 1, .most_values = 1 << 20, .runs = 6};

  SampledLosses() {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    for (float& value : floats(values)) value = normal(random);
  }

  static std::span<float> floats(Tensor& tensor) {
    return {reinterpret_cast<float*>(tensor.data()), static_cast<std::size_t>(tensor.elements())};
  }

  /// The squared error of each expert, when all the values are encoded and decoded.
  std::vector<double> errors_in(DType dtype) {
    const QuantizeOptions options{.tensor_type = {{"*", std::string(to_string(dtype))}}};
    Tensor decoded = open(TensorMap{{"weight", values}})
                         .quantize("Q8_0", options)
                         .load("weight", {.dtype = DType::F32});
    std::vector<double> errors(kExperts);
    for (std::size_t i = 0; i < floats(values).size(); ++i) {
      errors[i / (kRows * kColumns)] += std::pow(floats(values)[i] - floats(decoded)[i], 2);
    }
    return errors;
  }

  Tensor values = Tensor::empty(DType::F32, {kExperts, kRows, kColumns});
};

TEST_F(SampledLosses, ASampleEstimatesWhatAllTheRowsLose) {
  const std::vector dtypes{DType::Q2_K, DType::IQ4_XS, DType::Q8_0, DType::BF16, DType::F32};
  const std::vector<LossQuestion> questions{{engine::memory_step(values), nullptr, {DType::Q4_0}},
                                            {engine::memory_step(values), nullptr, dtypes}};
  const auto exact = sample_losses(questions, kAll, 2).back();
  const auto rough =
      sample_losses(questions, {.share = 0.1, .most_values = 1 << 20, .runs = 4}, 2).back();
  EXPECT_NEAR(rough.energy / static_cast<double>(values.elements()), 1, 0.1);
  for (std::size_t i = 0; i < dtypes.size(); ++i) {
    double expected = 0;
    for (const double error : errors_in(dtypes[i])) expected += error;
    EXPECT_NEAR(exact.errors[i], expected, 1e-6 * expected) << to_string(dtypes[i]);
    EXPECT_NEAR(rough.errors[i], expected, 0.15 * expected) << to_string(dtypes[i]);
  }
}

TEST_F(SampledLosses, EachExpertWeighsAsItsImportanceSays) {
  Tensor importance = Tensor::empty(DType::F32, {kExperts, kColumns});
  std::ranges::fill(floats(importance), 0.0F);
  std::ranges::fill(floats(importance).last(kColumns), 5.0F);
  const LossQuestion question{
      engine::memory_step(values), engine::memory_step(importance), {DType::F16}};
  const double expected = 5 * errors_in(DType::F16).back();
  EXPECT_NEAR(sample_losses({&question, 1}, kAll, 1)[0].errors[0], expected, 1e-6 * expected);
}

TEST_F(SampledLosses, RoundedInputsLoseWhatGgmlsRoundingDoes) {
  constexpr float kHugeInput = 100;
  Tensor importance = Tensor::empty(DType::F32, {1, kColumns});
  std::ranges::fill(floats(importance), 1.0F);
  floats(importance)[0] = kHugeInput * kHugeInput;
  std::vector<LossQuestion> questions(2, {engine::memory_step(values),
                                          engine::memory_step(importance),
                                          {DType::Q6_K, DType::Q8_0, DType::F16}});
  questions[1].rounds_inputs = true;
  const auto losses = sample_losses(questions, kAll, 1);
  const auto added = [&](std::size_t i) { return losses[1].errors[i] - losses[0].errors[i]; };

  // Rounding errors are uniform over a step, and the weights have a mean square of 1.
  const double for_each_weight = std::pow(kHugeInput / 127, 2) / 12;
  EXPECT_NEAR(added(0) / (kExperts * kRows * 256), for_each_weight, 0.05 * for_each_weight);
  EXPECT_NEAR(added(1) / (kExperts * kRows * 32), for_each_weight, 0.1 * for_each_weight);
  EXPECT_EQ(added(2), 0);
}

TEST_F(SampledLosses, ADTypeThatCannotHoldTheValuesLosesEverything) {
  floats(values)[7] = 1e12F;
  const LossQuestion question{engine::memory_step(values), nullptr, {DType::Q8_0, DType::F32}};
  EXPECT_THAT(sample_losses({&question, 1}, kAll, 1)[0].errors, testing::ElementsAre(HUGE_VAL, 0));
}

TEST_F(SampledLosses, ItCanBeStopped) {
  const LossQuestion question{engine::memory_step(values), nullptr, {DType::Q4_K}};
  std::stop_source stop;
  stop.request_stop();
  const StopScope scope(stop.get_token());
  expect_error(ErrorCode::Cancelled, {}, [&] { sample_losses({&question, 1}, kAll, 2); });
}

}  // namespace sampled_loss_test
}  // namespace loadstone::test
