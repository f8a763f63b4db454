// The encoders of Q4_K, Q5_K and Q6_K, with one block in each lane.

// Highway compiles this file once for each target, so the guard toggles.
#if defined(LOADSTONE_GGML_K_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOADSTONE_GGML_K_BLOCKS_INL_H
#undef LOADSTONE_GGML_K_BLOCKS_INL_H
#else
#define LOADSTONE_GGML_K_BLOCKS_INL_H
#endif

#include "kernels/ggml/encode.h"
#include "kernels/ggml/k_search-inl.h"

HWY_BEFORE_NAMESPACE();
namespace loadstone::kernels::ggml::HWY_NAMESPACE {

using BlockQuads = std::array<Words, 64>;

/// Finds the codes of Q4_K or Q5_K, and writes the 16 bytes that both begin with.
inline Floats encode_offset_parts(const Floats* values, float top, BlockQuads& quads,
                                  const Destination& to) {
  std::array<Range, 8> ranges;
  Floats widest = floats(0), deepest = floats(0);
  for (std::size_t part = 0; part < 8; ++part) {
    ranges[part] = OffsetPart::range_of(values + 32 * part);
    widest = hn::Max(widest, ranges[part].high - ranges[part].low);
    deepest = hn::Max(deepest, hn::Neg(ranges[part].low));
  }
  const Units first = OffsetPart::units_for(widest, deepest, top);

  std::array<Floats, 8> scales, minimums;
  UnitFit fit(first);
  for (std::size_t part = 0; part < 8; ++part) {
    const OffsetPart best(values + 32 * part, ranges[part], first, top);
    scales[part] = best.scale();
    minimums[part] = best.minimum();
    best.add_to(fit);
  }
  const Units units = fit.units();
  for (std::size_t part = 0; part < 8; ++part) {
    const Grid grid = OffsetPart::grid(units, top, scales[part], minimums[part]);
    to_quads(grid, values + 32 * part, 32, &quads[8 * part]);
  }

  // The six bits of the last four scales and minimums are split, to fill what the first four leave.
  const Words late_scales = quad_of(scales[4], scales[5], scales[6], scales[7]);
  const Words late_minimums = quad_of(minimums[4], minimums[5], minimums[6], minimums[7]);
  const std::array head{half_bits(units.scale) | hn::ShiftLeft<16>(half_bits(units.minimum)),
                        quad_of(scales[0], scales[1], scales[2], scales[3]) |
                            hn::ShiftLeft<6>(high_bits_of(late_scales)),
                        quad_of(minimums[0], minimums[1], minimums[2], minimums[3]) |
                            hn::ShiftLeft<6>(high_bits_of(late_minimums)),
                        nibbles_of(late_scales, late_minimums)};
  to.put(0, head.data(), head.size());
  return hn::Max(first.scale, first.minimum);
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

/// Writes 32 bytes, which hold `bits` high bits of as many runs of 32 codes as fit.
inline void put_high_bits(const Words* quads, int bits, std::size_t at, const Destination& to) {
  std::array<Words, 8> field;
  for (std::size_t i = 0; i < field.size(); ++i) {
    field[i] = words(0);
    for (int run = 0; run * bits < 8; ++run) {
      field[i] = field[i] | hn::ShiftLeftSame(high_bits_of(quads[8 * run + i]), run * bits);
    }
  }
  to.put(at, field.data(), field.size());
}

inline Floats encode_q4_k(const Floats* values, Floats, const Destination& to) {
  BlockQuads quads;
  const Floats largest = encode_offset_parts(values, 15, quads, to);
  put_nibbles(quads, 8, 16, to);
  return largest;
}

inline Floats encode_q5_k(const Floats* values, Floats, const Destination& to) {
  BlockQuads quads;
  const Floats largest = encode_offset_parts(values, 31, quads, to);
  put_high_bits(quads.data(), 1, 16, to);
  put_nibbles(quads, 8, 48, to);
  return largest;
}

inline Floats encode_q6_k(const Floats* values, Floats peak, const Destination& to) {
  const Floats first = SignedPart::unit_for(peak);
  UnitFit fit({first, floats(0)});
  std::array<Floats, 16> scales;
  for (std::size_t part = 0; part < scales.size(); ++part) {
    scales[part] = SignedPart::best_scale(values + 16 * part, first, fit);
  }
  const Floats unit = fit.units().scale;
  BlockQuads quads;
  for (std::size_t part = 0; part < scales.size(); ++part) {
    to_quads(SignedPart::grid(unit * scales[part]), values + 16 * part, 16, &quads[4 * part], 32);
  }
  std::array<Words, 4> field;
  for (std::size_t i = 0; i < field.size(); ++i) {
    field[i] = signed_bytes(
        quad_of(scales[4 * i], scales[4 * i + 1], scales[4 * i + 2], scales[4 * i + 3], 128));
  }
  put_nibbles(quads, 16, 0, to);
  put_high_bits(quads.data(), 2, 128, to);
  put_high_bits(&quads[32], 2, 160, to);
  to.put(192, field.data(), field.size());
  to.put_half(208, unit);
  return first;
}

inline Encoder find_k_encoder(DType dtype) {
  using enum DType;
  if (dtype == Q4_K) return encode_blocks<Q4_K, encode_q4_k>;
  if (dtype == Q5_K) return encode_blocks<Q5_K, encode_q5_k>;
  return dtype == Q6_K ? encode_blocks<Q6_K, encode_q6_k> : nullptr;
}

}  // namespace loadstone::kernels::ggml::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // toggling guard
