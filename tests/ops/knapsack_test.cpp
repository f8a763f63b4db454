#include "schemes/ggml/knapsack.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace loadstone::schemes {
namespace knapsack_test {

using Tensors = std::vector<std::vector<StorageOption>>;

/// As in a small model: one tensor is a third of it, and each bit quarters a loss.
Tensors model_like(std::mt19937& random) {
  // Nearly log-normal. The standard distributions give other numbers with each library.
  const auto spread = [&] {
    double sum = -6;
    for (int i = 0; i < 12; ++i) sum += std::ldexp(random(), -32);
    return std::exp(sum);
  };
  Tensors tensors(41);
  for (auto& options : tensors) {
    const std::uint64_t values = &options == tensors.data() ? 50 : 1 + random() % 4;
    const double rate = spread() * static_cast<double>(values);
    for (const int bits : {4, 2, 3, 8, 5, 6}) {
      options.push_back({values * bits, std::ldexp(rate * (1 + spread() / 8), -2 * bits)});
    }
  }
  return tensors;
}

/// By dynamic programming, for each number of bytes up to `most`.
std::vector<double> exact_least_losses(const Tensors& tensors, std::uint64_t most) {
  std::vector<double> least(most + 1, 0);
  for (const auto& options : tensors) {
    std::vector<double> next(most + 1, HUGE_VAL);
    for (const auto& [bytes, loss] : options) {
      for (std::uint64_t i = bytes; i <= most; ++i)
        next[i] = std::min(next[i], least[i - bytes] + loss);
    }
    least = std::move(next);
  }
  return least;
}

TEST(Knapsack, EveryBudgetIsKeptAndLosesNearlyTheLeast) {
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): the same cases in every run.
  const Tensors tensors = model_like(random);
  const std::uint64_t fewest = fewest_bytes(tensors);
  const std::vector<double> least = exact_least_losses(tensors, 5 * fewest);
  EXPECT_EQ(least[fewest - 1], HUGE_VAL);
  for (std::uint64_t budget = fewest; budget < least.size(); budget += 7) {
    const std::vector<std::size_t> choice = least_loss_within(tensors, budget);
    StorageOption total;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      total.bytes += tensors[i].at(choice.at(i)).bytes;
      total.loss += tensors[i][choice[i]].loss;
    }
    EXPECT_LE(total.bytes, budget);
    EXPECT_LE(total.loss, 1.03 * least[budget]) << budget;
  }
}

TEST(Knapsack, BytesThatGainNothingAreNotSpent) {
  const Tensors tensors{{{8, 0}, {4, 0}, {2, 1}}, {{3, 2}, {3, 1}}};
  EXPECT_EQ(least_loss_within(tensors, 100), (std::vector<std::size_t>{1, 1}));
  EXPECT_TRUE(least_loss_within({}, 0).empty());
}

}  // namespace knapsack_test
}  // namespace loadstone::schemes
