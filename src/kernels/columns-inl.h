// The encoders give each lane a block of its own. With the blocks as the rows of a matrix, a vector
// is a column: value `i` of every block on the way in, and word `i` of every block on the way out.
// No operation crosses lanes in between, so the bytes do not depend on the width of the vectors.

// Highway compiles this file once for each target, so the guard toggles.
#if defined(LOADSTONE_COLUMNS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOADSTONE_COLUMNS_INL_H
#undef LOADSTONE_COLUMNS_INL_H
#else
#define LOADSTONE_COLUMNS_INL_H
#endif

#include "kernels/vector_targets.h"

#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace loadstone::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatsTag = hn::ScalableTag<float>;
using WordsTag = hn::RebindToUnsigned<FloatsTag>;
using Floats = hn::Vec<FloatsTag>;
using Words = hn::Vec<WordsTag>;

inline constexpr std::size_t kLanes = hn::MaxLanes(FloatsTag());
inline constexpr std::size_t kWidestBlock = 256;

HWY_INLINE Floats floats(float value) { return hn::Set(FloatsTag(), value); }
HWY_INLINE Words words(std::uint32_t value) { return hn::Set(WordsTag(), value); }
HWY_INLINE Words as_words(Floats values) { return hn::BitCast(WordsTag(), values); }
HWY_INLINE Floats as_floats(Words bits) { return hn::BitCast(FloatsTag(), bits); }

HWY_INLINE Floats clamp(Floats values, float lowest, float highest) {
  return hn::Min(hn::Max(values, floats(lowest)), floats(highest));
}

/// Ties go to even.
HWY_INLINE Floats nearest(Floats values) {
#if HWY_TARGET == HWY_SCALAR
  return floats(std::nearbyint(hn::GetLane(values)));  // Highway's rounds twice here.
#else
  return hn::Round(values);
#endif
}

/// The integer nearest to `values + zero`, which is 0 to 255, in the low byte. The top byte is
/// junk.
HWY_INLINE Words low_byte(Floats values, float zero = 0) {
  return as_words(values + floats(0x1p23F + zero));
}

#if HWY_TARGET != HWY_SCALAR

/// Transposes the 4 by 4 matrix that each 128 bits of the four vectors form.
HWY_INLINE std::array<Words, 4> transposed(Words a, Words b, Words c, Words d) {
  const WordsTag tag;
  const hn::Repartition<std::uint64_t, WordsTag> pairs;
  const auto ab_low = hn::BitCast(pairs, hn::InterleaveLower(tag, a, b));
  const auto ab_high = hn::BitCast(pairs, hn::InterleaveUpper(tag, a, b));
  const auto cd_low = hn::BitCast(pairs, hn::InterleaveLower(tag, c, d));
  const auto cd_high = hn::BitCast(pairs, hn::InterleaveUpper(tag, c, d));
  return {hn::BitCast(tag, hn::InterleaveLower(pairs, ab_low, cd_low)),
          hn::BitCast(tag, hn::InterleaveUpper(pairs, ab_low, cd_low)),
          hn::BitCast(tag, hn::InterleaveLower(pairs, ab_high, cd_high)),
          hn::BitCast(tag, hn::InterleaveUpper(pairs, ab_high, cd_high))};
}

/// 16 bytes from every `stride`.
template <class Tag = WordsTag>
HWY_INLINE hn::Vec<Tag> load_pieces(const std::byte* in, std::size_t stride) {
  constexpr std::size_t kPieces = hn::MaxLanes(Tag()) / 4;
  if constexpr (kPieces == 1) {
    const hn::Repartition<std::uint8_t, Tag> bytes;  // Which need no alignment.
    return hn::BitCast(Tag(), hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(in)));
  } else {
    return hn::Combine(Tag(), load_pieces<hn::Half<Tag>>(in + kPieces / 2 * stride, stride),
                       load_pieces<hn::Half<Tag>>(in, stride));
  }
}

#endif

/// Four columns of `kLanes` rows.
HWY_INLINE std::array<Words, 4> load_four(const std::byte* in,
                                          [[maybe_unused]] std::size_t stride) {
#if HWY_TARGET == HWY_SCALAR
  std::array<std::uint32_t, 4> row{};
  std::memcpy(row.data(), in, sizeof row);
  return {words(row[0]), words(row[1]), words(row[2]), words(row[3])};
#else
  return transposed(load_pieces(in, 4 * stride), load_pieces(in + stride, 4 * stride),
                    load_pieces(in + 2 * stride, 4 * stride),
                    load_pieces(in + 3 * stride, 4 * stride));
#endif
}

// The loops over columns are not inlined: a copy in every encoder takes long to compile.

/// Reads up to `kLanes` rows of `width` F32 values; the other lanes get zeros. Returns each row's
/// largest magnitude, which is not finite if any of its values is not.
HWY_NOINLINE inline Floats load_columns(const std::byte* in, std::size_t width, std::size_t rows,
                                        Floats* columns) {
  std::array<std::byte, kLanes * kWidestBlock * sizeof(float)> padded;
  if (HWY_UNLIKELY(rows < kLanes)) {
    std::memset(padded.data(), 0, kLanes * width * sizeof(float));
    std::memcpy(padded.data(), in, rows * width * sizeof(float));
    in = padded.data();
  }
  Words peak = words(0);
  for (std::size_t i = 0; i < width; i += 4) {
    const std::array<Words, 4> four = load_four(in + i * sizeof(float), width * sizeof(float));
#pragma GCC unroll 4
    for (std::size_t j = 0; j < 4; ++j) {
      columns[i + j] = as_floats(four[j]);
      peak = hn::Max(peak, four[j] & words(0x7FFFFFFF));
    }
  }
  return as_floats(peak);
}

/// Writes the low `size` bytes of each lane to its row.
template <std::size_t size = 4>
HWY_INLINE void store_column(Words column, std::byte* out, std::size_t stride, std::size_t rows) {
  alignas(sizeof column) std::array<std::uint32_t, kLanes> lanes;
  hn::Store(column, WordsTag(), lanes.data());
#pragma GCC unroll 4
  for (std::size_t row = 0; row < rows && row < kLanes; ++row)
    std::memcpy(out + row * stride, &lanes[row], size);
}

/// Writes `count` words to each row.
HWY_NOINLINE inline void store_columns(const Words* columns, std::size_t count, std::byte* out,
                                       std::size_t stride, std::size_t rows) {
  std::size_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  for (; rows == kLanes && i + 4 <= count; i += 4) {
    const std::array<Words, 4> four =
        transposed(columns[i], columns[i + 1], columns[i + 2], columns[i + 3]);
    const auto* pieces = reinterpret_cast<const std::byte*>(four.data());
#pragma GCC unroll 16
    for (std::size_t row = 0; row < kLanes; ++row) {
      std::memcpy(out + row * stride + 4 * i, pieces + row % 4 * sizeof(Words) + row / 4 * 16, 16);
    }
  }
#endif
  for (; i < count; ++i) store_column(columns[i], out + 4 * i, stride, rows);
}

}  // namespace loadstone::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // toggling guard
