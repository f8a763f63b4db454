// What the encoders of all of ggml's blocks share, with one block in each lane.

// Highway compiles this file once for each target, so the guard toggles.
#if defined(LOADSTONE_GGML_PACKING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOADSTONE_GGML_PACKING_INL_H
#undef LOADSTONE_GGML_PACKING_INL_H
#else
#define LOADSTONE_GGML_PACKING_INL_H
#endif

#include <algorithm>

#include "kernels/columns-inl.h"
#include "kernels/encoded.h"
#include "kernels/ggml/blocks.h"

HWY_BEFORE_NAMESPACE();
namespace loadstone::kernels::ggml::HWY_NAMESPACE {

using namespace kernels::HWY_NAMESPACE;

/// The least magnitude that rounds to Inf as F16.
inline constexpr float kHalfOverflow = 65520;
inline constexpr float kLargestHalf = 65504;
inline constexpr float kSmallestHalf = 0x1p-24F;

/// A power of two whose last place as F32 is the last place of `magnitudes` as F16.
HWY_INLINE Floats half_rounder(Floats magnitudes) {
  const Floats power = as_floats(as_words(magnitudes) & words(0x7F800000));
  return hn::Max(power, floats(0x1p-14F)) * floats(0x1p13F);
}

HWY_INLINE Floats nearest_half(Floats magnitudes) {
  const Floats rounder = half_rounder(magnitudes);
  return (magnitudes + rounder) - rounder;
}

/// The bits of the nearest F16, for values that do not overflow.
HWY_INLINE Words half_bits(Floats values) {
  const Floats rounder = half_rounder(hn::Abs(values));
  const Words places = as_words(hn::Abs(values) + rounder) - as_words(rounder);
  // The leading one among the places adds itself to the exponent.
  const Words exponent = hn::ShiftRight<13>(as_words(rounder) - as_words(floats(0x1p-1F)));
  return (exponent + places) | (hn::ShiftRight<16>(as_words(values)) & words(0x8000));
}

/// A quad: four codes in a word, a byte each. Each is the integer nearest to its value plus `zero`.
HWY_INLINE Words quad_of(Floats a, Floats b, Floats c, Floats d, float zero = 0) {
  return (low_byte(a, zero) & words(0xFF)) | hn::ShiftLeft<8>(low_byte(b, zero)) |
         hn::ShiftLeft<16>(low_byte(c, zero)) | hn::ShiftLeft<24>(low_byte(d, zero));
}

/// The quads of `rule.code` of `count` values.
template <class Rule>
HWY_INLINE void to_quads(const Rule& rule, const Floats* values, std::size_t count, Words* quads,
                         float zero = 0) {
  for (std::size_t i = 0; i < count; i += 4) {
    quads[i / 4] = quad_of(rule.code(values[i]), rule.code(values[i + 1]), rule.code(values[i + 2]),
                           rule.code(values[i + 3]), zero);
  }
}

/// From a quad whose zero is 128.
HWY_INLINE Words signed_bytes(Words quad) { return quad ^ words(0x80808080); }

/// The low four bits of the codes of two quads, the first's below the second's.
HWY_INLINE Words nibbles_of(Words first, Words second) {
  return (first & words(0x0F0F0F0F)) | hn::ShiftLeft<4>(second & words(0x0F0F0F0F));
}

/// What is above the low four bits of each code.
HWY_INLINE Words high_bits_of(Words quad) { return hn::ShiftRight<4>(quad) & words(0x0F0F0F0F); }

/// `count` bits of each code, from bit `first` on.
HWY_INLINE Words bits_of(Words quad, int first, int count) {
  return hn::ShiftRightSame(quad, first) & words(0x01010101U * ((1U << count) - 1));
}

/// A whole number from 0, as such.
HWY_INLINE Words whole_number(Floats values) { return low_byte(values) & words(0x7FFFFF); }

/// Where the blocks of the first `rows` lanes go.
struct Destination {
  std::byte* blocks;
  std::size_t stride;
  std::size_t rows;

  HWY_INLINE void put(std::size_t at, const Words* columns, std::size_t count) const {
    store_columns(columns, count, blocks + at, stride, rows);
  }
  HWY_INLINE void put_half(std::size_t at, Floats values) const {
    store_column<2>(half_bits(values), blocks + at, stride, rows);
  }
};

/// Writes the 32 codes of eight quads: any fifth bits, then the nibbles.
template <int bits>
HWY_INLINE void put_32_codes(const Words* quads, std::size_t at, const Destination& to) {
  if constexpr (bits == 5) {
    Words fifth_bits = words(0);
    for (std::size_t i = 0; i < 8; ++i) {
      Words four = high_bits_of(quads[i]);
      four = four | hn::ShiftRight<7>(four);
      four = four | hn::ShiftRight<14>(four);
      fifth_bits = hn::ShiftRight<4>(fifth_bits) | hn::ShiftLeft<28>(four);
    }
    to.put(at, &fifth_bits, 1);
    at += 4;
  }
  const std::array nibbles{nibbles_of(quads[0], quads[4]), nibbles_of(quads[1], quads[5]),
                           nibbles_of(quads[2], quads[6]), nibbles_of(quads[3], quads[7])};
  to.put(at, nibbles.data(), nibbles.size());
}

/// One block in each lane. The values are finite.
struct Blocks {
  const Floats* values;
  const Floats* importance;  ///< Null, or above 0 and at most about 1.
  Floats peak;               ///< The largest magnitude.
};

/// Returns the largest magnitude that it stores as F16.
using BlockEncoder = Floats (*)(const Blocks& blocks, const Destination& to);

/// Makes each block's largest importance 1. No value gets none, since other texts than those that
/// were measured may need it.
HWY_NOINLINE inline void load_importance(const float* importance, std::size_t width,
                                         std::size_t rows, Floats* columns) {
  const Floats most =
      load_columns(reinterpret_cast<const std::byte*>(importance), width, rows, columns);
  const Floats inverse = floats(1) / hn::Max(most, floats(1e-30F));
  for (std::size_t i = 0; i < width; ++i) columns[i] = columns[i] * inverse + floats(1e-6F);
}

template <DType dtype, std::size_t kValues, BlockEncoder encode>
Encoded encode_blocks(const std::byte* in, const float* importance, std::byte* out,
                      std::size_t count) {
  const std::size_t block_bytes = dtype_info(dtype).block_bytes;
  std::array<Floats, kValues> values, weights;
  bool fits = true;
  for (std::size_t left = count / kValues; left != 0;) {
    const std::size_t rows = std::min(left, kLanes);
    const Floats peak = load_columns(in, kValues, rows, values.data());
    if (!hn::AllTrue(FloatsTag(), hn::IsFinite(peak))) return Encoded::NotFinite;
    if (importance != nullptr) {
      load_importance(importance, kValues, rows, weights.data());
      importance += rows * kValues;
    }
    const Floats largest = encode({values.data(), importance ? weights.data() : nullptr, peak},
                                  {out, block_bytes, rows});
    fits &= hn::AllTrue(FloatsTag(), largest < floats(kHalfOverflow));
    in += rows * kValues * sizeof(float);
    out += rows * block_bytes;
    left -= rows;
  }
  return fits ? Encoded::Done : Encoded::TooLarge;
}

}  // namespace loadstone::kernels::ggml::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // toggling guard
