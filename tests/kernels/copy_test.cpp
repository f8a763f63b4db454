#include "kernels/copy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <random>
#include <vector>

namespace loadstone::kernels {
namespace copy_test {

using Axes = std::vector<CopyAxis>;
using Bytes = std::vector<std::byte>;
using Stride = std::int64_t CopyAxis::*;

Bytes random_bytes(std::size_t size) {
  std::minstd_rand random(static_cast<unsigned>(size));
  Bytes bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random() >> 8);
  return bytes;
}

void copy_naively(const std::byte* in, std::byte* out, std::span<const CopyAxis> axes,
                  std::size_t unit) {
  if (axes.empty()) {
    std::memcpy(out, in, unit);
    return;
  }
  for (std::int64_t i = 0; i < axes[0].count; ++i) {
    copy_naively(in + i * axes[0].in_stride, out + i * axes[0].out_stride, axes.subspan(1), unit);
  }
}

/// The bytes that one side of a copy reaches, before and from its pointer.
std::pair<std::int64_t, std::int64_t> reach(const Axes& axes, Stride stride, std::int64_t unit) {
  std::int64_t before = 0;
  std::int64_t after = unit;
  for (const CopyAxis& axis : axes) {
    (axis.*stride < 0 ? before : after) += (axis.count - 1) * std::abs(axis.*stride);
  }
  return {before, after};
}

/// Also checks that the gaps in the output, and the bytes around it, stay as they were.
testing::AssertionResult equals_naive_copy(const Axes& axes, std::int64_t unit) {
  const auto [in_before, in_after] = reach(axes, &CopyAxis::in_stride, unit);
  const auto [out_before, out_after] = reach(axes, &CopyAxis::out_stride, unit);
  const Bytes in = random_bytes(1 + in_before + in_after);
  Bytes out(19 + out_before + out_after + 19, std::byte{0xA5});
  Bytes expected = out;
  copy_naively(&in[1 + in_before], &expected[19 + out_before], axes, unit);
  copy_strided(&in[1 + in_before], &out[19 + out_before], axes, unit);
  if (out == expected) return testing::AssertionSuccess();

  auto failure = testing::AssertionFailure() << "unit " << unit << ", axes";
  for (const CopyAxis& axis : axes) {
    failure << " {" << axis.count << ", " << axis.in_stride << ", " << axis.out_stride << "}";
  }
  return failure;
}

/// Lays one side out in a random order of axes, now and then with steps, padding and reversal.
void lay_out(Axes& axes, Stride stride, std::int64_t unit, std::mt19937& random) {
  if (random() % 3 != 0) std::ranges::shuffle(axes, random);
  std::int64_t extent = unit;
  for (CopyAxis& axis : axes) {
    if (random() % 8 == 0) extent *= 2;
    if (random() % 8 == 0) extent += 3;
    axis.*stride = random() % 6 == 0 ? -extent : extent;
    extent *= axis.count;
  }
}

TEST(CopyStrided, EqualsANaiveLoopOnRandomLayouts) {
  constexpr std::array kUnits{1, 2, 3, 4, 8, 16, 18};
  constexpr std::array kLongestByRank{1, 300, 70, 20, 7, 4};
  std::mt19937 random(5);
  for (int trial = 0; trial < 4000; ++trial) {
    const std::int64_t unit = kUnits[random() % kUnits.size()];
    Axes axes(random() % kLongestByRank.size());
    for (CopyAxis& axis : axes) axis.count = 1 + random() % kLongestByRank[axes.size()];
    lay_out(axes, &CopyAxis::in_stride, unit, random);
    lay_out(axes, &CopyAxis::out_stride, unit, random);
    for (CopyAxis& axis : axes) {
      if (random() % 10 == 0) axis.in_stride = 0;
    }
    std::ranges::shuffle(axes, random);
    ASSERT_TRUE(equals_naive_copy(axes, unit));
  }
}

TEST(CopyStrided, TransposesAtEveryEdgeOfASquareAndATile) {
  constexpr std::array kSides{1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 64, 65, 127, 129, 261};
  for (const std::int64_t unit : {1, 2, 4, 8, 12}) {
    for (const std::int64_t rows : kSides) {
      for (const std::int64_t columns : kSides) {
        ASSERT_TRUE(
            equals_naive_copy({{rows, columns * unit, unit}, {columns, unit, rows * unit}}, unit));
      }
    }
  }
}

TEST(CopyStrided, TakesAnyNumberOfAxesOfOne) {
  Axes axes(100, {1, 7, 9});
  axes[50] = {5, 8, 4};
  EXPECT_TRUE(equals_naive_copy(axes, 4));
}

TEST(CopyStrided, AnEmptyAxisCopiesNothing) {
  const Bytes in = random_bytes(16);
  Bytes out(16);
  copy_strided(in.data(), out.data(), Axes{{4, 4, 4}, {0, 16, 16}}, 4);
  EXPECT_EQ(out, Bytes(16));
}

TEST(SwapBytes, ReversesEachWord) {
  for (const std::size_t word : {1, 2, 4, 8}) {
    for (std::size_t count = 0; count < 70; ++count) {
      Bytes bytes = random_bytes(1 + count * word + 8);
      Bytes expected = bytes;
      for (std::size_t i = 0; i < count; ++i) {
        std::ranges::reverse(std::span(expected).subspan(1 + i * word, word));
      }
      swap_bytes(std::span(bytes).subspan(1, count * word), word);
      ASSERT_EQ(bytes, expected) << count << " words of " << word;
    }
  }
}

}  // namespace copy_test
}  // namespace loadstone::kernels
