#include "kernels/distance/distance.h"

#include <gtest/gtest.h>

#include "kernels/vector_targets.h"

#include <hwy/targets.h>

#include <cmath>
#include <vector>

namespace loadstone::kernels::distance {
namespace distance_test {

// Small whole numbers, whose sums are exact in any order.
TEST(DistanceKernel, EveryTargetGivesTheSums) {
  std::vector<float> a(3 * kGroup, 2);
  std::vector<float> b = a;
  a[0] = b[0] = 0;
  b[5] = -2;
  b[23] = 3;
  std::vector<float> with_nan = b;
  with_nan[9] = NAN;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    const Sums sums = measure(a.data(), b.data(), a.size(), 0.25, 0.25);
    EXPECT_EQ((std::vector{sums.squares_of_a, sums.squares_of_b, sums.squares_of_difference,
                           sums.products, sums.max_absolute, sums.max_relative}),
              (std::vector<double>{92, 97, 17, 86, 4, 2}));
    EXPECT_EQ(sums.different, 1U);  // 3 is just within its tolerance.
    EXPECT_EQ(measure(a.data(), b.data(), a.size(), 0, 0).different, 2U);
    EXPECT_TRUE(std::isnan(measure(a.data(), with_nan.data(), a.size(), 0, 0).squares_of_b));
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace distance_test
}  // namespace loadstone::kernels::distance
