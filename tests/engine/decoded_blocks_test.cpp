#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>

#include "kernels/cast.h"
#include "loadstone/open.h"

namespace loadstone::test {
namespace decoded_blocks_test {

bool is_same(float a, float b) {
  return std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b) ||
         (std::isnan(a) && std::isnan(b));
}

TEST(DecodedBlocks, MayBeCutByViews) {
  std::vector<std::byte> bytes(byte_count(DType::Q4_K, {3, 512}));
  std::mt19937 random(1);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  std::vector<float> whole(3 * 512);
  kernels::find_reference_cast(DType::Q4_K, DType::F32)(
      bytes.data(), reinterpret_cast<std::byte*>(whole.data()), whole.size());

  const Tensor blocks = Tensor::wrap(Buffer(bytes.data(), bytes.size()), DType::Q4_K, {3, 512});
  const Tensor part = open(TensorMap{{"w", blocks}})
                          .cast(DType::F64)
                          .slice("w", {{1, 3}, {250, 270, 7}})
                          .transpose("w")
                          .load("w");
  ASSERT_EQ(part.shape(), (Shape{3, 2}));
  for (int i = 0; i < 6; ++i) {
    const int at = (1 + i % 2) * 512 + 250 + i / 2 * 7;
    EXPECT_PRED2(is_same, part.values<float>()[i], whole[at]);
    EXPECT_PRED2(is_same, static_cast<float>(blocks.values<double>()[at]), whole[at]);
  }
}

}  // namespace decoded_blocks_test
}  // namespace loadstone::test
