// The encoders of the K-quants and IQ4_XS, with one block in each lane.

// Highway compiles this file once for each target, so the guard toggles.
#if defined(LOADSTONE_GGML_K_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOADSTONE_GGML_K_BLOCKS_INL_H
#undef LOADSTONE_GGML_K_BLOCKS_INL_H
#else
#define LOADSTONE_GGML_K_BLOCKS_INL_H
#endif

#include "kernels/ggml/k_search-inl.h"
#include "kernels/ggml/scale_search-inl.h"

HWY_BEFORE_NAMESPACE();
namespace loadstone::kernels::ggml::HWY_NAMESPACE {

using BlockQuads = std::array<Words, 64>;

/// What is stored of a block of Q2_K, Q4_K or Q5_K.
struct OffsetBlock {
  BlockQuads quads;
  std::array<Floats, 16> scales, minimums;
  Words units;     ///< Two F16.
  Floats largest;  ///< As a `BlockEncoder` returns.
};

/// `weights` may be null.
template <std::size_t kPartValues, int kMost>
HWY_NOINLINE void search_offset_parts(const Floats* values, const Floats* weights, float top,
                                      OffsetBlock& block) {
  using Part = OffsetPart<kPartValues, kMost>;
  constexpr std::size_t kParts = 256 / kPartValues;
  // No minimum can be positive, so a block of positive values is stored negated, with negated
  // units.
  Floats least = values[0];
  for (std::size_t i = 1; i < 256; ++i) least = hn::Min(least, values[i]);
  const Floats sign = hn::IfThenElse(least > floats(0), floats(-1), floats(1));
  std::array<Floats, 256> negated;
  if (HWY_UNLIKELY(!hn::AllFalse(FloatsTag(), least > floats(0)))) {
    for (std::size_t i = 0; i < negated.size(); ++i) negated[i] = values[i] * sign;
    values = negated.data();
  }

  std::array<Range, kParts> ranges;
  Floats widest = floats(0), deepest = floats(0);
  for (std::size_t part = 0; part < kParts; ++part) {
    ranges[part] = Part::range_of(values + kPartValues * part);
    widest = hn::Max(widest, ranges[part].high - ranges[part].low);
    deepest = hn::Max(deepest, hn::Neg(ranges[part].low));
  }
  const Units first = Part::units_for(widest, deepest, top);
  UnitFit fit(first);
  for (std::size_t part = 0; part < kParts; ++part) {
    const Part best(values + kPartValues * part, weights ? weights + kPartValues * part : nullptr,
                    ranges[part], first, top);
    block.scales[part] = best.scale();
    block.minimums[part] = best.minimum();
    best.add_to(fit);
  }
  const Units units = fit.units();
  for (std::size_t part = 0; part < kParts; ++part) {
    const Grid grid = Part::grid(units, top, block.scales[part], block.minimums[part]);
    to_quads(grid, values + kPartValues * part, kPartValues, &block.quads[kPartValues / 4 * part]);
  }
  block.units = half_bits(units.scale * sign) | hn::ShiftLeft<16>(half_bits(units.minimum * sign));
  block.largest = hn::Max(first.scale, first.minimum);
}

/// Finds the codes of Q4_K or Q5_K, and writes the 16 bytes that both begin with.
inline void encode_offset_parts(const Blocks& blocks, float top, OffsetBlock& block,
                                const Destination& to) {
  std::array<Floats, 256> weights;
  if (blocks.importance != nullptr) weigh(blocks, weights.size(), weights.data());
  search_offset_parts<32, 63>(blocks.values, blocks.importance ? weights.data() : nullptr, top,
                              block);
  const auto& scales = block.scales;
  const auto& minimums = block.minimums;
  // The six bits of the last four scales and minimums are split, to fill what the first four leave.
  const Words late_scales = quad_of(scales[4], scales[5], scales[6], scales[7]);
  const Words late_minimums = quad_of(minimums[4], minimums[5], minimums[6], minimums[7]);
  const std::array head{block.units,
                        quad_of(scales[0], scales[1], scales[2], scales[3]) |
                            hn::ShiftLeft<6>(high_bits_of(late_scales)),
                        quad_of(minimums[0], minimums[1], minimums[2], minimums[3]) |
                            hn::ShiftLeft<6>(high_bits_of(late_minimums)),
                        nibbles_of(late_scales, late_minimums)};
  to.put(0, head.data(), head.size());
}

/// Writes 128 bytes of low bits, where each quad shares a word with the one `distance` after it.
inline void put_nibbles(const BlockQuads& quads, std::size_t distance, std::size_t at,
                        const Destination& to) {
  std::array<Words, 32> field;
  for (std::size_t first = 0; first < quads.size(); first += 2 * distance) {
    for (std::size_t i = 0; i < distance; ++i) {
      field[first / 2 + i] = nibbles_of(quads[first + i], quads[first + distance + i]);
    }
  }
  to.put(at, field.data(), field.size());
}

/// Writes 32 bytes, which hold `bits` bits from bit `first` on of as many runs of 32 codes as fit.
inline void put_bits(const Words* quads, int first, int bits, std::size_t at,
                     const Destination& to) {
  std::array<Words, 8> field;
  for (std::size_t i = 0; i < field.size(); ++i) {
    field[i] = words(0);
    for (int run = 0; run * bits < 8; ++run) {
      field[i] = field[i] | hn::ShiftLeftSame(bits_of(quads[8 * run + i], first, bits), run * bits);
    }
  }
  to.put(at, field.data(), field.size());
}

inline Floats encode_q2_k(const Blocks& blocks, const Destination& to) {
  std::array<Floats, 256> weights;
  weigh(blocks, weights.size(), weights.data());
  OffsetBlock block;
  search_offset_parts<16, 15>(blocks.values, weights.data(), 3, block);
  std::array<Words, 4> field;
  for (std::size_t i = 0; i < field.size(); ++i) {
    const Floats* scale = &block.scales[4 * i];
    const Floats* minimum = &block.minimums[4 * i];
    field[i] = nibbles_of(quad_of(scale[0], scale[1], scale[2], scale[3]),
                          quad_of(minimum[0], minimum[1], minimum[2], minimum[3]));
  }
  to.put(0, field.data(), field.size());
  put_bits(block.quads.data(), 0, 2, 16, to);
  put_bits(&block.quads[32], 0, 2, 48, to);
  to.put(80, &block.units, 1);
  return block.largest;
}

inline Floats encode_q3_k(const Blocks& blocks, const Destination& to) {
  BlockQuads quads;
  const SignedScales<WholeNumbers<4>, 16, 32> scales(blocks, quads.data());
  put_bits(quads.data(), 2, 1, 0, to);
  put_bits(quads.data(), 0, 2, 32, to);
  put_bits(&quads[32], 0, 2, 64, to);
  std::array field{nibbles_of(scales.quad(0), scales.quad(8)),
                   nibbles_of(scales.quad(4), scales.quad(12)), words(0)};
  for (std::size_t i = 0; i < 4; ++i)
    field[2] =
        field[2] | hn::ShiftLeftSame(bits_of(scales.quad(4 * i), 4, 2), static_cast<int>(2 * i));
  to.put(96, field.data(), field.size());
  to.put_half(108, scales.unit());
  return scales.largest();
}

inline Floats encode_iq4_xs(const Blocks& blocks, const Destination& to) {
  BlockQuads quads;
  const SignedScales<NonLinearNumbers, 32, 32> scales(blocks, quads.data());
  // Each byte has the high bits of two scales, and four such nibbles then close up.
  const Words even = scales.quad(0, 2), odd = scales.quad(1, 2);
  Words high = bits_of(even, 4, 2) | hn::ShiftLeft<2>(bits_of(odd, 4, 2));
  high = (high | hn::ShiftRight<4>(high)) & words(0x00FF00FF);
  high = high | hn::ShiftRight<8>(high);
  const std::array head{half_bits(scales.unit()) | hn::ShiftLeft<16>(high), nibbles_of(even, odd)};
  to.put(0, head.data(), head.size());
  put_nibbles(quads, 4, 8, to);
  return scales.largest();
}

inline Floats encode_q4_k(const Blocks& blocks, const Destination& to) {
  OffsetBlock block;
  encode_offset_parts(blocks, 15, block, to);
  put_nibbles(block.quads, 8, 16, to);
  return block.largest;
}

inline Floats encode_q5_k(const Blocks& blocks, const Destination& to) {
  OffsetBlock block;
  encode_offset_parts(blocks, 31, block, to);
  put_bits(block.quads.data(), 4, 1, 16, to);
  put_nibbles(block.quads, 8, 48, to);
  return block.largest;
}

struct Q6KBlock {
  BlockQuads quads;
  std::array<Words, 4> scales;  ///< Quads whose zero is 128.
  Floats unit;
  Floats largest;  ///< As a `BlockEncoder` returns.
};

inline void search_weighted_q6_k(const Blocks& blocks, Q6KBlock& block) {
  const SignedScales<WholeNumbers<32>, 16, 128> scales(blocks, block.quads.data());
  block.scales = {scales.quad(0), scales.quad(4), scales.quad(8), scales.quad(12)};
  block.unit = scales.unit();
  block.largest = scales.largest();
}

inline void search_q6_k(const Blocks& blocks, Q6KBlock& block) {
  block.largest = SignedPart::unit_for(blocks.peak);
  UnitFit fit({block.largest, floats(0)});
  std::array<Floats, 16> scales;
  for (std::size_t part = 0; part < scales.size(); ++part) {
    scales[part] = SignedPart::best_scale(blocks.values + 16 * part, block.largest, fit);
  }
  block.unit = fit.units().scale;
  for (std::size_t part = 0; part < scales.size(); ++part) {
    to_quads(SignedPart::grid(block.unit * scales[part]), blocks.values + 16 * part, 16,
             &block.quads[4 * part], 32);
  }
  for (std::size_t i = 0; i < block.scales.size(); ++i) {
    block.scales[i] =
        quad_of(scales[4 * i], scales[4 * i + 1], scales[4 * i + 2], scales[4 * i + 3], 128);
  }
}

/// If every magnitude is the same or 0, the unit is best that magnitude, which F16 may hold
/// exactly. The searches do not find it.
inline void prefer_one_magnitude(const Blocks& blocks, Q6KBlock& block) {
  const auto& [values, importance, peak] = blocks;
  auto is_even = hn::And(peak >= floats(kSmallestHalf), peak < floats(kHalfOverflow));
  for (std::size_t i = 0; i < 256; ++i) {
    is_even = hn::And(is_even, hn::Or(hn::Abs(values[i]) == peak, values[i] == floats(0)));
    if (hn::AllFalse(FloatsTag(), is_even)) return;
  }
  const auto replace = [&](Words& searched, Words even) HWY_ATTR {
    searched = hn::IfThenElse(hn::RebindMask(WordsTag(), is_even), even, searched);
  };
  block.unit = hn::IfThenElse(is_even, nearest_half(peak), block.unit);
  BlockQuads quads;
  to_quads(SignedPart::grid(block.unit), values, 256, quads.data(), 32);
  for (std::size_t i = 0; i < quads.size(); ++i) replace(block.quads[i], quads[i]);
  const Words ones = quad_of(floats(1), floats(1), floats(1), floats(1), 128);
  for (Words& quad : block.scales) replace(quad, ones);
}

inline Floats encode_q6_k(const Blocks& blocks, const Destination& to) {
  Q6KBlock block;
  if (blocks.importance != nullptr) {
    search_weighted_q6_k(blocks, block);
  } else {
    search_q6_k(blocks, block);
  }
  prefer_one_magnitude(blocks, block);
  for (Words& quad : block.scales) quad = signed_bytes(quad);
  put_nibbles(block.quads, 16, 0, to);
  put_bits(block.quads.data(), 4, 2, 128, to);
  put_bits(&block.quads[32], 4, 2, 160, to);
  to.put(192, block.scales.data(), block.scales.size());
  to.put_half(208, block.unit);
  return block.largest;
}

}  // namespace loadstone::kernels::ggml::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // toggling guard
