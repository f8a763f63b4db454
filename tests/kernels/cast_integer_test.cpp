#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>
#include <random>
#include <string>

#include "cast_support.h"
#include "loadstone/error.h"

namespace loadstone::kernels {
namespace cast_integer_test {

using enum DType;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// The text of the error, or nothing if the value fits.
template <class T>
std::string refusal(T value, DType to) {
  try {
    cast_one(value, to);
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::ValueOutOfRange);
    return error.what();
  }
  return "";
}

struct Range {
  DType dtype;
  std::int64_t min;
  std::uint64_t max;
};

constexpr Range kRanges[] = {
    {U8, 0, UINT8_MAX},          {I8, INT8_MIN, INT8_MAX},    {U16, 0, UINT16_MAX},
    {I16, INT16_MIN, INT16_MAX}, {U32, 0, UINT32_MAX},        {I32, INT32_MIN, INT32_MAX},
    {U64, 0, UINT64_MAX},        {I64, INT64_MIN, INT64_MAX},
};

std::uint64_t code_of(std::uint64_t value, DType dtype) {
  return value & (UINT64_MAX >> (64 - 8 * dtype_info(dtype).block_bytes));
}

TEST(IntegerCast, CarriesTheEndsOfEachRangeToEveryDtypeThatHoldsThem) {
  for (const Range& from : kRanges) {
    for (const Range& to : kRanges) {
      SCOPED_TRACE(testing::Message() << to_string(from.dtype) << " to " << to_string(to.dtype));
      if (from.min >= to.min) {
        EXPECT_EQ(cast_one(from.dtype, to.dtype, from.min), Outcome{code_of(from.min, to.dtype)});
      } else {
        EXPECT_THROW(cast_one(from.dtype, to.dtype, from.min), Error);
      }
      if (from.max <= to.max) {
        EXPECT_EQ(cast_one(from.dtype, to.dtype, from.max), Outcome{from.max});
      } else {
        EXPECT_THROW(cast_one(from.dtype, to.dtype, from.max), Error);
      }
    }
  }
}

TEST(IntegerCast, RefusesTheFirstValuePastEachEnd) {
  for (const Range& range : kRanges) {
    SCOPED_TRACE(to_string(range.dtype));
    if (range.dtype != I64) {
      EXPECT_NE(refusal(range.min - 1, range.dtype), "");
    }
    if (range.dtype != U64) {
      EXPECT_NE(refusal(range.max + 1, range.dtype), "");
    }
    const double past_max = std::ldexp(1, std::countr_one(range.max));
    EXPECT_NE(refusal(past_max, range.dtype), "");
    EXPECT_EQ(refusal(std::nextafter(past_max, 0), range.dtype), "");
    EXPECT_EQ(refusal(static_cast<double>(range.min), range.dtype), "");
    for (const double value : {kNan, kInf, -kInf, 1e300, -1e300, 0x1p116}) {
      EXPECT_NE(refusal(value, range.dtype), "") << value;
    }
  }
}

TEST(IntegerCast, TheErrorNamesTheValueAndTheDtype) {
  EXPECT_EQ(refusal(300, U8), "the value 300 does not fit U8, which holds 0 to 255");
  EXPECT_EQ(refusal(-129.5F, I8), "the value -129.5 does not fit I8, which holds -128 to 127");
  EXPECT_EQ(refusal(kNan, U8), "the value NaN does not fit U8, which holds 0 to 255");
  EXPECT_EQ(refusal(-kInf, U8), "the value -Inf does not fit U8, which holds 0 to 255");
  EXPECT_TRUE(refusal(UINT64_MAX, I64).starts_with("the value 18446744073709551615 does not"));
}

TEST(IntegerCast, FloatsTruncateTowardZero) {
  EXPECT_EQ(cast_all<std::int8_t>(F64, std::vector{2.9, -2.9, 127.9, -128.9, 1e-300, -0.0}),
            (std::vector<std::int8_t>{2, -2, 127, -128, 0, 0}));
  EXPECT_EQ(cast_one(-0.9F, U8), Outcome{0});
  EXPECT_EQ(cast_one(0x1.8p63F, U64), Outcome{0xC000000000000000});
}

TEST(IntegerCast, IntegersRoundOnce) {
  // Through F32 the first is a tie, and through F64 the second is. Both would round down.
  EXPECT_EQ(cast_one((1 << 24) + (1 << 16) + 1, BF16), Outcome{0x4B81});
  EXPECT_EQ(cast_one((std::int64_t{1} << 60) + (std::int64_t{1} << 36) + 1, F32),
            Outcome{0x5D800001});
  EXPECT_EQ(cast_one(65520, F16), (Outcome{0x7C00, true}));

  std::mt19937_64 random(2);
  for (int i = 0; i < 100'000; ++i) {
    const std::uint64_t bits = random();
    const std::int64_t value = static_cast<std::int64_t>(bits) >> i % 64;
    ASSERT_EQ(cast_one(value, F32).code, std::bit_cast<std::uint32_t>(static_cast<float>(value)));
    ASSERT_EQ(cast_one(bits, F64).code, std::bit_cast<std::uint64_t>(static_cast<double>(bits)));
  }
}

TEST(BoolCast, AnyByteButZeroIsTrue) {
  const std::vector<std::uint8_t> bytes{0, 1, 2, 0x80, 0xFF};
  EXPECT_EQ(cast_all<float>(Bool, bytes), (std::vector<float>{0, 1, 1, 1, 1}));
  EXPECT_EQ(cast_all<std::int8_t>(Bool, bytes), (std::vector<std::int8_t>{0, 1, 1, 1, 1}));
}

TEST(BoolCast, AnyValueButZeroIsTrue) {
  for (const double value : {0.25, -3.0, 5e-324, kInf, kNan}) {
    EXPECT_EQ(cast_one(value, Bool), Outcome{1}) << value;
  }
  EXPECT_EQ(cast_one(256, Bool), Outcome{1});
  EXPECT_EQ(cast_one(0, Bool), Outcome{0});
  EXPECT_EQ(cast_one(-0.0, Bool), Outcome{0});
}

}  // namespace cast_integer_test
}  // namespace loadstone::kernels
