// The scalar reference among floating-point dtypes, against the formats' definitions and the CPU.
// tests/peers/test_casts.py compares it with torch and ml_dtypes.

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <limits>
#include <random>

#include "cast_support.h"
#include "support/dtypes.h"

namespace loadstone::kernels {
namespace cast_float_test {

using enum DType;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

double value_of(DType dtype, std::uint64_t code) {
  return std::bit_cast<double>(cast_one(dtype, F64, code).code);
}

struct Format {
  DType dtype;
  std::uint64_t max_code;
  double max;
  double smallest;
  std::uint64_t overflow_code;
  std::uint64_t nan_code;
};

constexpr Format kFormats[] = {
    {F16, 0x7BFF, 65504, 0x1p-24, 0x7C00, 0x7E00},
    {BF16, 0x7F7F, 0x1.FEp127, 0x1p-133, 0x7F80, 0x7FC0},
    {F8_E4M3, 0x7E, 448, 0x1p-9, 0x7F, 0x7F},
    {F8_E5M2, 0x7B, 57344, 0x1p-16, 0x7C, 0x7E},
    {F8_E4M3FNUZ, 0x7F, 240, 0x1p-10, 0x80, 0x80},
    {F8_E5M2FNUZ, 0x7F, 57344, 0x1p-17, 0x80, 0x80},
};

TEST(FloatCast, KnowsTheEndsOfEachFormat) {
  for (const Format& format : kFormats) {
    SCOPED_TRACE(to_string(format.dtype));
    EXPECT_EQ(value_of(format.dtype, 1), format.smallest);
    EXPECT_EQ(value_of(format.dtype, format.max_code), format.max);
    EXPECT_TRUE(std::isnan(value_of(format.dtype, format.nan_code)));
    EXPECT_EQ(cast_one(1e-300, format.dtype), Outcome{0});
  }
}

// One step of F64 to either side of a tie also shows that nothing is rounded twice.
TEST(FloatCast, RoundsOnceToNearestEvenBetweenAllNeighbours) {
  for (const Format& format : kFormats) {
    SCOPED_TRACE(to_string(format.dtype));
    for (std::uint64_t code = 0; code < format.max_code; ++code) {
      const double low = value_of(format.dtype, code);
      const double tie = (low + value_of(format.dtype, code + 1)) / 2;
      ASSERT_EQ(cast_one(low, format.dtype), Outcome{code});
      ASSERT_EQ(cast_one(std::nextafter(tie, 0), format.dtype), Outcome{code});
      ASSERT_EQ(cast_one(tie, format.dtype), Outcome{code + code % 2});
      ASSERT_EQ(cast_one(std::nextafter(tie, kInf), format.dtype), Outcome{code + 1});
    }
  }
}

TEST(FloatCast, ReportsOnlyFiniteValuesThatOverflow) {
  for (const Format& format : kFormats) {
    SCOPED_TRACE(to_string(format.dtype));
    const Outcome largest{format.max_code};
    const Outcome overflow{format.overflow_code, true};
    const double tie = format.max + (format.max - value_of(format.dtype, format.max_code - 1)) / 2;
    EXPECT_EQ(cast_one(std::nextafter(tie, 0), format.dtype), largest);
    EXPECT_EQ(cast_one(tie, format.dtype), format.max_code % 2 == 0 ? largest : overflow);
    EXPECT_EQ(cast_one(std::nextafter(tie, kInf), format.dtype), overflow);
    EXPECT_EQ(cast_one(1e308, format.dtype), overflow);
    EXPECT_EQ(cast_one(kInf, format.dtype), Outcome{format.overflow_code});
    EXPECT_EQ(cast_one(kNan, format.dtype), Outcome{format.nan_code});
  }
}

TEST(FloatCast, KeepsTheSignOfZeroWhereTheFormatHasOne) {
  EXPECT_EQ(cast_one(-0.0, F16), Outcome{0x8000});
  EXPECT_EQ(cast_one(-1e-30, F8_E4M3), Outcome{0x80});
  EXPECT_EQ(cast_one(-0.0, F8_E4M3FNUZ), Outcome{0});
  EXPECT_EQ(cast_one(-1e-30, F8_E5M2FNUZ), Outcome{0});
}

TEST(FloatCast, NanKeepsItsSignAndTheTopOfItsPayload) {
  EXPECT_EQ(cast_one(F32, F16, 0x7F800001), Outcome{0x7E00});
  EXPECT_EQ(cast_one(F32, F16, 0xFFC12345), Outcome{0xFE09});
  EXPECT_EQ(cast_one(F32, BF16, 0x7F800001), Outcome{0x7FC0});
  EXPECT_EQ(cast_one(F16, F32, 0x7C01), Outcome{0x7FC02000});
  EXPECT_EQ(cast_one(BF16, F32, 0x7F81), Outcome{0x7F810000});
}

TEST(FloatCast, E8M0HoldsPositivePowersOfTwo) {
  for (std::uint64_t code = 0; code < 255; ++code) {
    const double value = std::ldexp(1, static_cast<int>(code) - 127);
    ASSERT_EQ(value_of(F8_E8M0, code), value);
    ASSERT_EQ(cast_one(std::nextafter(1.5 * value, 0), F8_E8M0), Outcome{code});
    ASSERT_EQ(cast_one(1.5 * value, F8_E8M0), (Outcome{code + 1, code == 254}));
  }
  EXPECT_TRUE(std::isnan(value_of(F8_E8M0, 0xFF)));
  EXPECT_EQ(cast_one(1e-300, F8_E8M0), Outcome{0});
  EXPECT_EQ(cast_one(0.0, F8_E8M0), (Outcome{0xFF, true}));
  EXPECT_EQ(cast_one(-1.0, F8_E8M0), (Outcome{0xFF, true}));
  EXPECT_EQ(cast_one(-kInf, F8_E8M0), Outcome{0xFF});
}

TEST(FloatCast, AgreesWithTheCpuBetweenF32AndF64) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 200'000; ++i) {
    const double wide = std::ldexp(static_cast<double>(static_cast<std::int64_t>(random())),
                                   static_cast<int>(random() % 300) - 225);
    const auto narrow = static_cast<float>(wide);
    ASSERT_EQ(cast_one(wide, F32),
              (Outcome{std::bit_cast<std::uint32_t>(narrow), std::isinf(narrow)}));
    ASSERT_EQ(cast_one(narrow, F64), Outcome{std::bit_cast<std::uint64_t>(double{narrow})});
  }
}

using Bytes = std::vector<std::uint8_t>;

TEST(PackedCast, F4TakesTheLowNibbleFirst) {
  EXPECT_EQ(cast_all<float>(F4, Bytes{0x10, 0x32, 0x54, 0x76, 0xF9}),
            (std::vector<float>{0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.5, -6}));
  EXPECT_EQ(cast_all<std::int8_t>(F4, Bytes{0xF3}), (std::vector<std::int8_t>{1, -6}));
}

TEST(PackedCast, F6IsALittleEndianBitStream) {
  // The codes 0x01, 0x1F, 0x28 and 0x3F, often enough to fill several tiles.
  Bytes in;
  for (int i = 0; i < 200; ++i) in.insert(in.end(), {0xC1, 0x87, 0xFE});
  const std::vector<float> e2m3 = cast_all<float>(F6_E2M3, in);
  const std::vector<float> e3m2 = cast_all<float>(F6_E3M2, in);
  ASSERT_EQ(e2m3.size(), 800U);
  for (std::size_t i = 0; i < e2m3.size(); ++i) {
    ASSERT_EQ(e2m3[i], (std::array{0.125F, 7.5F, -1.0F, -7.5F}[i % 4]));
    ASSERT_EQ(e3m2[i], (std::array{0.0625F, 28.0F, -0.5F, -28.0F}[i % 4]));
  }
}

TEST(ComplexCast, ConvertsBothPartsAndWidensReals) {
  using Narrow = std::vector<std::complex<float>>;
  using Wide = std::vector<std::complex<double>>;
  EXPECT_EQ(cast_all<std::complex<double>>(C64, Narrow(300, {1.5, -2})), Wide(300, {1.5, -2}));
  EXPECT_EQ(cast_all<std::complex<float>>(C128, Wide{{0.1, 3}}), (Narrow{{0.1F, 3}}));
  EXPECT_EQ(cast_all<std::complex<double>>(I32, std::vector{7, -8}), (Wide{{7, 0}, {-8, 0}}));
  EXPECT_EQ(cast_all<std::complex<float>>(F64, std::vector(300, 0.1)), Narrow(300, {0.1F, 0}));
  EXPECT_TRUE(cast_one(std::complex(1.0, 1e300), C64).overflowed);
}

TEST(FindCast, HasAKernelForEveryPairThatMakesSense) {
  for (const DTypeInfo& from : test::plain_dtypes()) {
    for (const DTypeInfo& to : test::plain_dtypes()) {
      const bool drops_a_part = from.kind == DTypeKind::Complex && to.kind != DTypeKind::Complex;
      const bool expected = from.dtype == to.dtype || (!drops_a_part && to.block_elements == 1);
      SCOPED_TRACE(testing::Message() << from.name << " to " << to.name);
      ASSERT_EQ(find_cast(from.dtype, to.dtype) != nullptr, expected);
      ASSERT_EQ(find_reference_cast(from.dtype, to.dtype) != nullptr, expected);
      if (expected) {
        EXPECT_FALSE(find_cast(from.dtype, to.dtype)(nullptr, nullptr, 0));
      }
    }
    EXPECT_EQ(find_cast(from.dtype, Unknown), nullptr);
    EXPECT_EQ(find_cast(Unknown, from.dtype), nullptr);
    EXPECT_EQ(find_cast(static_cast<DType>(dtypes().size() + 1), from.dtype), nullptr);
  }
  EXPECT_EQ(find_cast(Unknown, Unknown), nullptr);
}

TEST(FindCast, TheSameDtypeIsACopy) {
  for (const DTypeInfo& info : test::plain_dtypes()) {
    std::vector<std::byte> in(3 * info.block_bytes, std::byte{0xFD});  // NaN in several formats.
    std::vector<std::byte> out(in.size() + 1);
    EXPECT_FALSE(find_cast(info.dtype, info.dtype)(in.data(), out.data(), 3 * info.block_elements));
    in.emplace_back();
    EXPECT_EQ(out, in) << info.name;
  }
}

}  // namespace cast_float_test
}  // namespace loadstone::kernels
