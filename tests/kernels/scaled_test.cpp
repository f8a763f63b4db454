// The values are checked against MLX's by the tests in tests/peers.

#include "kernels/scaled/scaled.h"

#include <algorithm>
#include <limits>

#include "kernels/codec_support.h"

namespace loadstone::kernels::scaled {
namespace scaled_test {

struct Quantized {
  Encoded outcome;
  Bytes codes;
  Values scales;
  Values biases;

  bool operator==(const Quantized&) const = default;
};

Quantized encoded(const Kernels& with, Affine format, const Values& values, bool has_codes = true) {
  Unaligned codes(values.size() / 8 * format.bits);
  Values scales(values.size() / format.group), biases(scales.size());
  const Encoded outcome =
      with.encode_affine(format, Unaligned(values).data(), has_codes ? codes.data() : nullptr,
                         scales.data(), biases.data(), values.size());
  return {outcome, codes.as<std::byte>(), scales, biases};
}

Unaligned decoded(const Kernels& with, Affine format, const Quantized& stored) {
  const std::size_t count = stored.scales.size() * format.group;
  Unaligned values(count * sizeof(float));
  with.decode_affine(format, Unaligned(stored.codes).data(), stored.scales.data(),
                     stored.biases.data(), values.data(), count);
  return values;
}

TEST(Affine, EveryTargetEqualsTheReference) {
  for (const std::size_t group : {32, 64, 128}) {
    Values values = awkward_values(group, 21);
    std::fill_n(values.begin(), group, 1e35F);
    for (const int bits : {2, 3, 4, 5, 6, 8}) {
      SCOPED_TRACE(testing::Message() << bits << " bits in groups of " << group);
      const Affine format{bits, group};
      const Quantized expected = encoded(reference_kernels(), format, values);
      ASSERT_EQ(expected.outcome, Encoded::Done);
      const Bytes back = decoded(reference_kernels(), format, expected).as<std::byte>();
      on_every_target([&] {
        EXPECT_TRUE(encoded(kernels(), format, values) == expected);
        EXPECT_TRUE(decoded(kernels(), format, expected).as<std::byte>() == back);
      });
    }
  }
}

TEST(Affine, AValueComesBackWithinAStep) {
  const Values values = normal_values(256);
  for (const int bits : {2, 3, 4, 5, 6, 8}) {
    const Quantized stored = encoded(kernels(), {bits, 64}, values);
    const Values back = decoded(kernels(), {bits, 64}, stored).as<float>();
    for (std::size_t i = 0; i < values.size(); ++i) {
      ASSERT_NEAR(back[i], values[i], std::abs(stored.scales[i / 64])) << bits << " bits";
    }
  }
}

TEST(Affine, CodesCrossBytesFromTheLowBitsUp) {
  Bytes codes(12);
  codes[0] = std::byte{0b10'011'101};
  codes[1] = std::byte{0b0000'001'1};
  const Values values = decoded(kernels(), {3, 32}, {{}, codes, {2}, {-1}}).as<float>();
  EXPECT_EQ(Values(values.begin(), values.begin() + 5), (Values{9, 5, 11, 1, -1}));
}

TEST(Affine, ScalesAndBiasesCanBeHadAlone) {
  const Values values = normal_values(32 * 17);
  const Quantized whole = encoded(reference_kernels(), {4, 32}, values);
  on_every_target([&] {
    const Quantized part = encoded(kernels(), {4, 32}, values, false);
    EXPECT_EQ(part.scales, whole.scales);
    EXPECT_EQ(part.biases, whole.biases);
  });
}

TEST(Affine, ReportsWhatItCannotHold) {
  using Limits = std::numeric_limits<float>;
  on_every_target([] {
    Values values(32 * 17);
    values[0] = Limits::max();
    values[1] = Limits::lowest();
    EXPECT_EQ(encoded(kernels(), {4, 32}, values).outcome, Encoded::TooLarge);
    for (const float bad : {Limits::quiet_NaN(), -Limits::infinity()}) {
      values.back() = bad;
      EXPECT_EQ(encoded(kernels(), {4, 32}, values).outcome, Encoded::NotFinite);
    }
  });
}

TEST(Fp4, EveryByteDecodesLowNibbleFirst) {
  const Values numbers{0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0F, -0.5, -1, -1.5, -2, -3, -4, -6};
  const Values scales = normal_values(32);
  Bytes codes(256);
  for (std::size_t i = 0; i < codes.size(); ++i) codes[i] = static_cast<std::byte>(i);
  for (const std::size_t group : {16, 32}) {
    Values expected(512);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      expected[i] = numbers[i % 2 == 0 ? i / 2 % 16 : i / 32] * scales[i / group];
    }
    on_every_target([&] {
      Unaligned out(512 * sizeof(float));
      kernels().decode_fp4(group, Unaligned(codes).data(), scales.data(), out.data(), 512);
      EXPECT_TRUE(out.as<std::byte>() == Unaligned(expected).as<std::byte>()) << group;
    });
  }
}

}  // namespace scaled_test
}  // namespace loadstone::kernels::scaled
