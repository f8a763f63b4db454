// The bytes and the errors are checked against ggml's in tests/peers/test_ggml_encoding.py.

#include <algorithm>
#include <array>
#include <limits>

#include "kernels/codec_support.h"
#include "kernels/ggml/decode.h"
#include "kernels/ggml/encode.h"

namespace loadstone::kernels::ggml {
namespace ggml_encode_test {

using enum DType;

struct Format {
  DType dtype;
  int bits;
};

constexpr std::array<Format, 7> kFormats{
    {{Q8_0, 8}, {Q4_0, 4}, {Q5_0, 5}, {Q5_1, 5}, {Q4_K, 4}, {Q5_K, 5}, {Q6_K, 6}}};

Unaligned room_for(DType dtype, const Values& values) {
  return Unaligned(values.size() / dtype_info(dtype).block_elements *
                   dtype_info(dtype).block_bytes);
}

Bytes encoded(Encoder encode, DType dtype, const Values& values) {
  Unaligned out = room_for(dtype, values);
  EXPECT_EQ(encode(Unaligned(values).data(), out.data(), values.size()), Encoded::Done);
  return out.as<std::byte>();
}

Values round_trip(DType dtype, const Values& values) {
  Unaligned out(values.size() * sizeof(float));
  find_decoder(dtype)(encoded(find_encoder(dtype), dtype, values).data(), out.data(),
                      values.size());
  return out.as<float>();
}

TEST(GgmlEncoders, EveryTargetEqualsTheReference) {
  for (const auto [dtype, bits] : kFormats) {
    SCOPED_TRACE(to_string(dtype));
    const std::size_t size = dtype_info(dtype).block_elements;
    const Values values = awkward_values(size, size == 32 ? 209 : 21);
    const Bytes expected = encoded(find_reference_encoder(dtype), dtype, values);
    on_every_target(
        [&, type = dtype] { EXPECT_TRUE(encoded(find_encoder(type), type, values) == expected); });
  }
}

TEST(GgmlEncoders, AValueComesBackWithinAboutAStep) {
  for (const auto [dtype, bits] : kFormats) {
    const std::size_t size = dtype_info(dtype).block_elements;
    const Values values = awkward_values(size, 19);
    const Values back = round_trip(dtype, values);
    for (std::size_t first = 0; first < values.size(); first += size) {
      float peak = 0, worst = 0;
      for (std::size_t i = first; i < first + size; ++i) {
        peak = std::max(peak, std::abs(values[i]));
        worst = std::max(std::abs(back[i] - values[i]), worst);
      }
      // The smallest F16 limits how fine a step can be.
      const float bound = 1.1F * std::ldexp(peak, 1 - bits) + std::ldexp(1.0F, bits - 25);
      EXPECT_LE(worst, bound) << to_string(dtype) << ", block " << first / size;
    }
  }
}

TEST(GgmlEncoders, ZerosAmongOtherWeightsStayZeros) {
  Values values = normal_values(512);
  std::fill_n(values.begin() + 64, 32, 0.0F);
  std::fill_n(values.begin() + 256, 256, 0.0F);
  for (const auto [dtype, bits] : kFormats) {
    const Values back = round_trip(dtype, values);
    EXPECT_EQ(std::count(back.begin() + 64, back.begin() + 96, 0.0F), 32) << to_string(dtype);
    EXPECT_EQ(std::count(back.begin() + 256, back.end(), 0.0F), 256) << to_string(dtype);
  }
}

/// Of zeros, but for one value in the first block and one in the last.
Encoded outcome_of(DType dtype, float first, float last, std::size_t count = 768) {
  Values values(count);
  values[5] = first;
  values.back() = last;
  return find_encoder(dtype)(Unaligned(values).data(), room_for(dtype, values).data(), count);
}

TEST(GgmlEncoders, ReportWhatTheyCannotHold) {
  using Limits = std::numeric_limits<float>;
  on_every_target([] {
    for (const auto [dtype, bits] : kFormats) {
      SCOPED_TRACE(to_string(dtype));
      EXPECT_EQ(outcome_of(dtype, -Limits::quiet_NaN(), 0), Encoded::NotFinite);
      EXPECT_EQ(outcome_of(dtype, -Limits::infinity(), 0), Encoded::NotFinite);
      EXPECT_EQ(outcome_of(dtype, 1e9F, 0, 256), Encoded::TooLarge);
      EXPECT_EQ(outcome_of(dtype, Limits::max(), Limits::lowest(), 256), Encoded::TooLarge);
    }
    EXPECT_EQ(outcome_of(Q8_0, 1e9F, Limits::infinity()), Encoded::NotFinite);
    EXPECT_EQ(outcome_of(Q4_0, 0, 65519 * 8), Encoded::Done);
    EXPECT_EQ(outcome_of(Q4_0, 0, 65520 * 8), Encoded::TooLarge);
    EXPECT_EQ(outcome_of(Q5_1, -65520, 0), Encoded::TooLarge);
  });
}

TEST(GgmlEncoders, OtherDTypesHaveNone) {
  for (const DType dtype : {F32, Q4_1, Q2_K, IQ4_NL}) {
    EXPECT_EQ(find_encoder(dtype), nullptr);
    EXPECT_EQ(find_reference_encoder(dtype), nullptr);
  }
}

}  // namespace ggml_encode_test
}  // namespace loadstone::kernels::ggml
