// The reference is checked against the gguf package in tests/peers/test_gguf_decoding.py.

#include <gtest/gtest.h>

#include "kernels/vector_targets.h"

#include <hwy/targets.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include "kernels/cast.h"

namespace loadstone::kernels {
namespace ggml_test {

std::vector<std::byte> random_bytes(std::size_t size) {
  std::mt19937 random(1);
  std::vector<std::byte> bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

std::uint32_t bits_of(float value) {
  return std::isnan(value) ? UINT32_MAX : std::bit_cast<std::uint32_t>(value);
}

/// To an odd address.
std::vector<std::uint32_t> decoded(CastKernel kernel, const std::vector<std::byte>& in,
                                   std::size_t count) {
  std::vector<std::byte> out(count * sizeof(float) + 1);
  kernel(in.data(), out.data() + 1, count);
  std::vector<std::uint32_t> values(count);
  std::memcpy(values.data(), out.data() + 1, count * sizeof(float));
  for (std::uint32_t& bits : values) bits = bits_of(std::bit_cast<float>(bits));
  return values;
}

TEST(GgmlDecoders, EveryTargetEqualsTheReference) {
  for (const DTypeInfo& type : dtypes()) {
    const CastKernel reference = find_reference_cast(type.dtype, DType::F32);
    if (type.kind != DTypeKind::Quantized) continue;
    ASSERT_NE(reference, nullptr) << type.name;
    const std::vector<std::byte> blocks = random_bytes(300 * type.block_bytes);
    const std::size_t count = 300 * type.block_elements;
    const std::vector<std::uint32_t> expected = decoded(reference, blocks, count);
    for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      EXPECT_TRUE(decoded(find_cast(type.dtype, DType::F32), blocks, count) == expected)
          << type.name << " on " << hwy::TargetName(target);
    }
    hwy::SetSupportedTargetsForTest(0);
  }
}

}  // namespace ggml_test
}  // namespace loadstone::kernels
