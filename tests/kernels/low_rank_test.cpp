// The reference is checked against PEFT and mlx-lm in tests/peers/test_lora.py.

#include "kernels/low_rank/low_rank.h"

#include <gtest/gtest.h>

#include "kernels/vector_targets.h"

#include <hwy/targets.h>

#include <cstring>
#include <random>
#include <vector>

namespace loadstone::kernels::low_rank {
namespace low_rank_test {

std::vector<float> normal_values(std::size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = std::normal_distribution<float>()(random);
  return values;
}

TEST(LowRankKernels, EveryTargetEqualsTheReference) {
  for (const std::size_t columns : {1, 7, 32, 75}) {
    for (const std::size_t rows : {1, 4, 11}) {
      const std::size_t rank = 2 * rows + 1, count = rows * columns;
      const std::vector<float> left = normal_values(rows * rank, 1);
      const std::vector<float> right =
          normal_values(panel_index(rank, rank - 1, columns - 1) + 1, 2);
      const auto results = [&](const Kernels& chosen) {
        std::vector<std::byte> bytes(count * sizeof(float) + 1);  // From an odd address.
        std::memcpy(&bytes[1], normal_values(count, 3).data(), count * sizeof(float));
        chosen.add_product({left.data(), right.data(), rows, rank, columns, 0.3F}, &bytes[1]);
        return std::pair(bytes, chosen.sum_of_squares(&bytes[1], count));
      };
      const auto expected = results(reference_kernels());
      for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
        hwy::SetSupportedTargetsForTest(target);
        EXPECT_TRUE(results(kernels()) == expected)
            << rows << " by " << columns << " on " << hwy::TargetName(target);
      }
      hwy::SetSupportedTargetsForTest(0);
    }
  }
}

}  // namespace low_rank_test
}  // namespace loadstone::kernels::low_rank
