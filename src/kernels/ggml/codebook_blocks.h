#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "kernels/ggml/blocks.h"
#include "kernels/ggml/grids.h"

// The layouts of the blocks whose codes are points of a codebook, told as runs of 16 values. A run
// is the coordinates of two or four points, and a sign for each value:
//
//   value = scale * sign * coordinate         in IQ2 and IQ3
//   value = scale * (8 * coordinate + sign)   in IQ1, where `kAddsSign`
//
// Every scale is exact in F32, so only the last product rounds.

namespace loadstone::kernels::ggml {

struct CodebookRun {
  std::array<unsigned, 4> points{};  ///< Indices into the block's `kGrid`.
  unsigned negative = 0;             ///< Bit `i` is set if the sign of value `i` is -1.
  float scale = 0;
};

template <const auto& grid, std::size_t bytes, bool adds_sign = false>
struct CodebookBlock {
  static constexpr std::size_t kValues = 256, kBytes = bytes;
  static constexpr const auto& kGrid = grid;
  static constexpr bool kAddsSign = adds_sign;
};

[[gnu::always_inline]] inline std::uint32_t double_word_at(const Byte* bytes) {
  return word_at(bytes) | word_at(bytes + 2) << 16U;
}

[[gnu::always_inline]] inline unsigned nibble_at(const Byte* bytes, int index) {
  return bytes[index / 2] >> index % 2 * 4 & 15U;
}

/// A run's scale is an odd multiple of the block's, over a power of two.
[[gnu::always_inline]] inline float odd_multiple(float scale, unsigned code, float unit) {
  return times(scale * unit, static_cast<int>(2 * code + 1));
}

/// The signs of 16 values, from the low seven bits of each argument. Each eighth sign makes the
/// number of negative values among its eight even.
[[gnu::always_inline]] inline unsigned even_signs(unsigned first, unsigned second) {
  first &= 127U;
  second &= 127U;
  return first | (std::popcount(first) & 1U) << 7U | second << 8U |
         (std::popcount(second) & 1U) << 15U;
}

/// In the XXS types, 32 bits serve two runs: four times seven signs, and then a scale.
[[gnu::always_inline]] inline unsigned xxs_signs(std::uint32_t shared, int r) {
  return even_signs(shared >> r % 2 * 14, shared >> (r % 2 * 14 + 7));
}

template <>
struct Block<DType::IQ2_XXS> : CodebookBlock<kIq2XxsGrid, 66> {
  [[gnu::always_inline]] static CodebookRun run(const Byte* block, int r) {
    const Byte* pair = block + 2 + r / 2 * 8;
    const std::uint32_t shared = double_word_at(pair + 4);
    return {{pair[r % 2 * 2], pair[r % 2 * 2 + 1]},
            xxs_signs(shared, r),
            odd_multiple(half_at(block), shared >> 28U, 0.125F)};
  }
};

template <>
struct Block<DType::IQ2_XS> : CodebookBlock<kIq2XsGrid, 74> {
  [[gnu::always_inline]] static CodebookRun run(const Byte* block, int r) {
    const unsigned first = word_at(block + 2 + 4 * r);
    const unsigned second = word_at(block + 4 + 4 * r);
    return {{first & 511U, second & 511U},
            even_signs(first >> 9U, second >> 9U),
            odd_multiple(half_at(block), nibble_at(block + 66, r), 0.125F)};
  }
};

template <>
struct Block<DType::IQ2_S> : CodebookBlock<kIq2SGrid, 82> {
  [[gnu::always_inline]] static CodebookRun run(const Byte* block, int r) {
    const Byte* low = block + 2 + 2 * r;
    const unsigned high = nibble_at(block + 66, r);
    return {{low[0] | (high & 3U) << 8U, low[1] | high >> 2U << 8U},
            word_at(block + 34 + 2 * r),
            odd_multiple(half_at(block), nibble_at(block + 74, r), 0.125F)};
  }
};

template <>
struct Block<DType::IQ3_XXS> : CodebookBlock<kIq3XxsGrid, 98> {
  [[gnu::always_inline]] static CodebookRun run(const Byte* block, int r) {
    const Byte* points = block + 2 + 4 * r;
    const std::uint32_t shared = double_word_at(block + 66 + r / 2 * 4);
    return {{points[0], points[1], points[2], points[3]},
            xxs_signs(shared, r),
            odd_multiple(half_at(block), shared >> 28U, 0.25F)};
  }
};

template <>
struct Block<DType::IQ3_S> : CodebookBlock<kIq3SGrid, 110> {
  [[gnu::always_inline]] static CodebookRun run(const Byte* block, int r) {
    const Byte* low = block + 2 + 4 * r;
    const unsigned high = nibble_at(block + 66, r);
    return {{low[0] | (high & 1U) << 8U, low[1] | (high & 2U) << 7U, low[2] | (high & 4U) << 6U,
             low[3] | (high & 8U) << 5U},
            word_at(block + 74 + 2 * r),
            odd_multiple(half_at(block), nibble_at(block + 106, r / 2), 1)};
  }
};

template <>
struct Block<DType::IQ1_S> : CodebookBlock<kIq1Grid, 50, true> {
  /// Sixteen bits serve two runs: the top three bits of four points, a scale of three, and a sign.
  [[gnu::always_inline]] static CodebookRun run(const Byte* block, int r) {
    const Byte* low = block + 2 + 2 * r;
    const unsigned shared = word_at(block + 34 + r / 2 * 2);
    const unsigned high = shared >> r % 2 * 6;
    return {{low[0] | (high & 7U) << 8U, low[1] | (high >> 3U & 7U) << 8U},
            (shared >> 15U) * 0xFFFFU,
            odd_multiple(half_at(block), shared >> 12U & 7U, 0.125F)};
  }
};

template <>
struct Block<DType::IQ1_M> : CodebookBlock<kIq1Grid, 56, true> {
  /// Each point has a nibble: its top three bits and its sign. Each of the last four words has the
  /// scales of four runs, and above them a quarter of the block's F16 scale.
  [[gnu::always_inline]] static CodebookRun run(const Byte* block, int r) {
    const Byte* low = block + 2 * r;
    const unsigned high = block[32 + r];
    const std::array half{static_cast<Byte>(block[49] >> 4U | (block[51] & 0xF0U)),
                          static_cast<Byte>(block[53] >> 4U | (block[55] & 0xF0U))};
    const unsigned scale = word_at(block + 48 + r / 4 * 2) >> r % 4 * 3 & 7U;
    return {{low[0] | (high & 7U) << 8U, low[1] | (high >> 4U & 7U) << 8U},
            (high >> 3U & 1U) * 0xFFU | (high >> 7U) * 0xFF00U,
            odd_multiple(half_at(half.data()), scale, 0.125F)};
  }
};

/// A grid's points with a signed byte for each coordinate, the first lowest, so that one load
/// fetches a point.
template <const auto& grid>
inline constexpr auto kPointBytes = [] {
  using Point = std::conditional_t<grid.kWidth == 8, std::uint64_t, std::uint32_t>;
  std::array<Point, grid.kCount> all{};
  for (std::size_t point = 0; point < grid.kCount; ++point) {
    Point bytes = 0;
    for (std::size_t i = grid.kWidth; i-- > 0;)
      bytes = bytes << 8U | static_cast<Byte>(grid.at(point, i));
    all[point] = bytes;
  }
  return all;
}();

}  // namespace loadstone::kernels::ggml
