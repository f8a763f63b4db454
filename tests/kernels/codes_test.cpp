// The schemes that are built from these kernels are checked against their libraries in tests/peers.

#include "kernels/codes/codes.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "kernels/codec_support.h"

namespace loadstone::kernels::codes {
namespace codes_test {

constexpr std::array<std::size_t, 6> kGroups{1, 7, 16, 50, 128, 1000};
constexpr std::size_t kCount = 301;

/// Checks that `run(kernels, bytes)` turns `before` into the same bytes on every target.
template <class T, class Run>
std::vector<T> agreed(const std::vector<T>& before, Run run) {
  Unaligned expected(before);
  run(reference_kernels(), expected.data());
  on_every_target([&] {
    Unaligned found(before);
    run(kernels(), found.data());
    EXPECT_TRUE(found.as<std::byte>() == expected.as<std::byte>());
  });
  return expected.as<T>();
}

TEST(Nibbles, AreLookedUpInEitherOrder) {
  std::vector<std::uint8_t> bytes(256);
  std::iota(bytes.begin(), bytes.end(), 0);
  for (const FirstNibble first : {FirstNibble::Low, FirstNibble::High}) {
    const Values values = agreed(Values(512), [&](const Kernels& with, std::byte* out) {
      with.look_up_nibbles(kFp4, first, Unaligned(bytes).data(), out, 512);
    });
    const std::size_t low = first == FirstNibble::Low ? 0 : 1;
    for (std::size_t byte = 0; byte < 256; ++byte) {
      EXPECT_EQ(values[2 * byte + low], kFp4[byte % 16]);
      EXPECT_EQ(values[2 * byte + 1 - low], kFp4[byte / 16]);
    }
  }
}

TEST(Nibbles, AreExtractedFromEachPlace) {
  const std::vector<std::uint32_t> words(kCount, 0xF9B75312);
  const Values expected{2, 1, 3, 5, 7, 11, 9, 15};
  for (int place = 0; place < 8; ++place) {
    EXPECT_EQ(agreed(Values(kCount),
                     [&](const Kernels& with, std::byte* out) {
                       with.extract_nibbles(place, Unaligned(words).data(), out, kCount);
                     }),
              Values(kCount, expected[place]));
  }
}

TEST(Arithmetic, GroupsHaveAnySizeAndTheLastMayBeShort) {
  const Values values = normal_values(kCount);
  for (const std::size_t group : kGroups) {
    const Values scales = normal_values((kCount + group - 1) / group, 3);
    const Values zeros(scales.rbegin(), scales.rend());
    const Values products = agreed(values, [&](const Kernels& with, std::byte* out) {
      with.multiply(group, scales.data(), out, kCount);
    });
    const Values shifted = agreed(values, [&](const Kernels& with, std::byte* out) {
      with.shift_and_multiply(group, zeros.data(), scales.data(), out, kCount);
    });
    const Values quotients = agreed(values, [&](const Kernels& with, std::byte* out) {
      with.divide(group, scales.data(), 0.01F, out, kCount);
    });
    for (std::size_t i = 0; i < kCount; ++i) {
      EXPECT_EQ(products[i], values[i] * scales[i / group]);
      EXPECT_EQ(shifted[i], (values[i] - zeros[i / group]) * scales[i / group]);
      EXPECT_EQ(quotients[i], std::clamp(values[i] / scales[i / group], -0.01F, 0.01F));
    }
  }
}

TEST(Arithmetic, IndicesChooseTheGroups) {
  const Values values = normal_values(kCount), scales{2, 3, 5}, zeros{1, 0, -1};
  std::vector<std::int32_t> indices(kCount);
  for (std::size_t i = 0; i < kCount; ++i) indices[i] = static_cast<std::int32_t>(i * i % 7 % 3);
  const Values found = agreed(values, [&](const Kernels& with, std::byte* out) {
    with.shift_and_multiply_by_index(indices.data(), zeros.data(), scales.data(), out, kCount);
  });
  for (std::size_t i = 0; i < kCount; ++i)
    EXPECT_EQ(found[i], (values[i] - zeros[indices[i]]) * scales[indices[i]]);
}

TEST(Maxima, AreOfMagnitudesAndKeepNan) {
  Values values = normal_values(kCount);
  values[0] = std::numeric_limits<float>::quiet_NaN();
  values[kCount - 1] = -9;
  for (const std::size_t group : kGroups) {
    on_every_target([&] {
      Values maxima((kCount + group - 1) / group, 0.03F);
      kernels().raise_maxima(group, Unaligned(values).data(), maxima.data(), kCount);
      EXPECT_TRUE(std::isnan(maxima[0]));
      Values expected(maxima.size(), 0.03F);
      for (std::size_t i = group; i < kCount; ++i)
        expected[i / group] = std::max(expected[i / group], std::abs(values[i]));
      maxima[0] = expected[0];
      EXPECT_EQ(maxima, expected);
    });
  }
}

TEST(Fp4Errors, AreThoseOfTheNearestCodes) {
  constexpr std::size_t kGroupCount = 37;
  const Values values = normal_values(kGroupCount * kFp4ErrorGroup, 1);
  Values scales = normal_values(kGroupCount, 0.5F);
  for (float& scale : scales) scale = std::abs(scale);
  Values expected(kGroupCount);
  reference_kernels().find_fp4_errors(Unaligned(values).data(), scales.data(), expected.data(),
                                      kGroupCount);
  on_every_target([&] {
    Values found(kGroupCount);
    kernels().find_fp4_errors(Unaligned(values).data(), scales.data(), found.data(), kGroupCount);
    EXPECT_EQ(found, expected);
  });
  std::vector<double> sums(kGroupCount);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto square = [&](float code) {
      return std::pow(double{code} * scales[i / kFp4ErrorGroup] - values[i], 2);
    };
    sums[i / kFp4ErrorGroup] += square(std::ranges::min(kFp4, {}, square));
  }
  for (std::size_t i = 0; i < kGroupCount; ++i) EXPECT_NEAR(expected[i], sums[i], 1e-4 * sums[i]);
}

TEST(Packing, RoundsToTheNearestCodeAndTiesToEven) {
  Values values;
  for (int quarters = -41; quarters <= 41; ++quarters) {
    const float value = static_cast<float>(quarters) / 4;
    values.insert(values.end(),
                  {value, std::nextafter(value, 99.0F), std::nextafter(value, -99.0F), -0.0F});
  }
  const auto packed = [&](auto kernel) {
    return agreed(std::vector<std::uint8_t>(values.size() / 2),
                  [&](const Kernels& with, std::byte* out) {
                    (with.*kernel)(Unaligned(values).data(), out, values.size());
                  });
  };
  const auto integers = packed(&Kernels::pack_int4), floats = packed(&Kernels::pack_fp4);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto code_in = [&](const auto& bytes) { return bytes[i / 2] >> i % 2 * 4 & 15; };
    EXPECT_EQ(code_in(integers) - 8, std::clamp(std::rint(values[i]), -8.0F, 7.0F)) << values[i];
    const int code = code_in(floats);
    EXPECT_EQ(code >= 8, std::signbit(values[i]));
    for (int other = code / 8 * 8; other < code / 8 * 8 + 8; ++other) {
      const double own = std::abs(double{kFp4[code]} - values[i]);
      const double others = std::abs(double{kFp4[other]} - values[i]);
      EXPECT_TRUE(other == code || own < others || (own == others && code % 2 == 0)) << values[i];
    }
  }
}

}  // namespace codes_test
}  // namespace loadstone::kernels::codes
