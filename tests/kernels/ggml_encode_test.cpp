// The bytes and the errors are checked against ggml's in tests/peers/test_ggml_encoding.py.

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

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

/// Those whose codes are evenly spaced, and clip no value by much.
constexpr std::array<Format, 8> kFormats{
    {{Q8_0, 8}, {Q4_0, 4}, {Q4_1, 4}, {Q5_0, 5}, {Q5_1, 5}, {Q4_K, 4}, {Q5_K, 5}, {Q6_K, 6}}};
constexpr std::array kEncoded{Q8_0, Q4_0, Q4_1, Q5_0,   Q5_1,  IQ4_NL,  MXFP4, Q2_K,   Q3_K,
                              Q4_K, Q5_K, Q6_K, IQ4_XS, IQ3_S, IQ3_XXS, IQ2_S, IQ2_XS, IQ2_XXS};

/// From 0 to 1, over many orders of magnitude. Some are 0, and so are all of one block.
Values uneven_importance(std::size_t count) {
  Values importance = normal_values(count);
  for (float& each : importance)
    each = std::abs(each) < 0.001F ? 0 : std::pow(1e-3F, std::abs(each) * 30);
  for (std::size_t i = 0; i < count; i += 37) importance[i] = 1;
  std::fill_n(importance.begin() + 256, 256, 0.0F);
  return importance;
}

Unaligned room_for(DType dtype, const Values& values) {
  return Unaligned(values.size() / dtype_info(dtype).block_elements *
                   dtype_info(dtype).block_bytes);
}

Bytes encoded(Encoder encode, DType dtype, const Values& values,
              const float* importance = nullptr) {
  Unaligned out = room_for(dtype, values);
  EXPECT_EQ(encode(Unaligned(values).data(), importance, out.data(), values.size()), Encoded::Done);
  return out.as<std::byte>();
}

Values round_trip(DType dtype, const Values& values, const float* importance = nullptr) {
  Unaligned out(values.size() * sizeof(float));
  find_decoder(dtype)(encoded(find_encoder(dtype), dtype, values, importance).data(), out.data(),
                      values.size());
  return out.as<float>();
}

TEST(GgmlEncoders, EveryTargetEqualsTheReference) {
  for (const DType dtype : kEncoded) {
    SCOPED_TRACE(to_string(dtype));
    const std::size_t size = dtype_info(dtype).block_elements;
    const Values values = awkward_values(size, size == 32 ? 209 : 21);
    const Values uneven = uneven_importance(values.size());
    for (const float* importance : {static_cast<const float*>(nullptr), uneven.data()}) {
      const Bytes expected = encoded(find_reference_encoder(dtype), dtype, values, importance);
      on_every_target([&] {
        EXPECT_TRUE(encoded(find_encoder(dtype), dtype, values, importance) == expected)
            << (importance != nullptr);
      });
    }
  }
}

/// For each block, the weighted squared error over the weighted energy.
std::vector<double> losses_of(DType dtype, const Values& values, const Values& weights,
                              bool tells) {
  const Values back = round_trip(dtype, values, tells ? weights.data() : nullptr);
  std::vector<double> losses;
  for (std::size_t first = 0; first < values.size(); first += 256) {
    double error = 0, energy = 1e-8;
    for (std::size_t i = first; i < first + 256; ++i) {
      error += weights[i] * std::pow(double{back[i]} - values[i], 2);
      energy += weights[i] * std::pow(double{values[i]}, 2);
    }
    losses.push_back(error / energy);
  }
  return losses;
}

TEST(GgmlEncoders, NoAwkwardBlockIsRuined) {
  const Values values = awkward_values(256, 42), even(values.size(), 1);
  for (const DType dtype : kEncoded) {
    const double bits = 8.0 * dtype_info(dtype).block_bytes / dtype_info(dtype).block_elements;
    const std::vector<double> losses = losses_of(dtype, values, even, true);
    // IQ2_XXS has no zero, so a lone outlier lifts its 31 neighbours, as it does in ggml.
    const double bound = dtype == IQ2_XXS ? 1.1 : bits < 4 ? 0.6 : 0.06;
    for (std::size_t block = 0; block < losses.size(); ++block)
      EXPECT_LE(losses[block], bound) << to_string(dtype) << ", block " << block;
  }
}

TEST(GgmlEncoders, CodebooksKeepTheSizeOfOutputsAndReachAnImportantOutlier) {
  Values values = normal_values(256 * 64), importance(values.size(), 1);
  for (const DType dtype : {IQ2_XXS, IQ2_XS, IQ2_S}) {
    const Values back = round_trip(dtype, values, importance.data());
    EXPECT_NEAR(std::inner_product(values.begin(), values.end(), back.begin(), 0.0) /
                    std::inner_product(values.begin(), values.end(), values.begin(), 0.0),
                1, 0.025)
        << to_string(dtype);
  }
  values[7] = 3 * std::ranges::max(values);
  importance[7] = 3;
  for (const DType dtype : {IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS, IQ3_S})
    EXPECT_NEAR(round_trip(dtype, values, importance.data())[7] / values[7], 1, 0.2)
        << to_string(dtype);
}

TEST(GgmlEncoders, ImportantValuesLoseLess) {
  const Values values = normal_values(256 * 64);
  Values importance(values.size(), 0.001F);
  for (std::size_t i = 0; i < importance.size(); i += 16) importance[i] = 1;
  for (const DType dtype : kEncoded) {
    if (dtype == Q8_0) continue;  // It loses too little to be worth a search.
    const auto total = [&](bool tells) {
      const std::vector<double> losses = losses_of(dtype, values, importance, tells);
      return std::reduce(losses.begin(), losses.end());
    };
    EXPECT_LT(total(true), (dtype == MXFP4 ? 0.95 : 0.6) * total(false)) << to_string(dtype);
  }
}

TEST(GgmlEncoders, PositiveAndConstantBlocksLoseLittle) {
  Values values = normal_values(256);
  for (float& value : values) value = 1 + std::clamp(value, -0.05F, 0.05F);
  const Values back = round_trip(Q4_K, values);
  for (std::size_t i = 0; i < values.size(); ++i) EXPECT_NEAR(back[i], values[i], 0.012F);
  for (const float constant : {1.0F, -0.0390625F, 0.7001953125F}) {
    EXPECT_EQ(round_trip(Q6_K, Values(256, constant)), Values(256, constant));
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
  return find_encoder(dtype)(Unaligned(values).data(), nullptr, room_for(dtype, values).data(),
                             count);
}

TEST(GgmlEncoders, ReportWhatTheyCannotHold) {
  using Limits = std::numeric_limits<float>;
  on_every_target([] {
    for (const DType dtype : kEncoded) {
      SCOPED_TRACE(to_string(dtype));
      EXPECT_EQ(outcome_of(dtype, -Limits::quiet_NaN(), 0), Encoded::NotFinite);
      EXPECT_EQ(outcome_of(dtype, -Limits::infinity(), 0), Encoded::NotFinite);
      if (dtype == MXFP4) continue;  // Its scales reach as far as F32.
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
  for (const DType dtype : {F32, IQ1_S, TQ2_0, Q8_K}) {
    EXPECT_EQ(find_encoder(dtype), nullptr);
    EXPECT_EQ(find_reference_encoder(dtype), nullptr);
  }
}

}  // namespace ggml_encode_test
}  // namespace loadstone::kernels::ggml
