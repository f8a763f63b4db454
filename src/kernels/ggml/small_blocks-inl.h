// The encoders of the blocks of 32 that search for their scales, with one block in each lane.

// Highway compiles this file once for each target, so the guard toggles.
#if defined(LOADSTONE_GGML_SMALL_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOADSTONE_GGML_SMALL_BLOCKS_INL_H
#undef LOADSTONE_GGML_SMALL_BLOCKS_INL_H
#else
#define LOADSTONE_GGML_SMALL_BLOCKS_INL_H
#endif

#include "kernels/ggml/scale_search-inl.h"

HWY_BEFORE_NAMESPACE();
namespace loadstone::kernels::ggml::HWY_NAMESPACE {

using SmallWeights = std::array<Floats, 32>;
using SmallQuads = std::array<Words, 8>;

/// For `weigh`. Five bits clip too little for the outputs to shrink.
template <int bits>
inline constexpr float kEmphasis = bits == 5 ? 0 : kUsualEmphasis;

/// Q4_0, Q5_0 and IQ4_NL.
template <class Numbers, int bits>
Floats encode_searched(const Blocks& blocks, const Destination& to) {
  SmallWeights weights;
  weigh(blocks, weights.size(), weights.data(), kEmphasis<bits>);
  SignedValues<Numbers, 32> values;
  values.take(blocks.values, weights.data());
  const Floats wanted = values.best_scale();
  const Floats scale = hn::IfThenElseZero(blocks.peak > floats(0), signed_unit(wanted));
  SmallQuads quads;
  to_quads(ScaledCodes<Numbers>{inverse_or_zero(scale)}, blocks.values, weights.size(),
           quads.data());
  to.put_half(0, scale);
  put_32_codes<bits>(quads.data(), 2, to);
  return hn::Abs(scale);
}

/// Codes from 0 to `top`, which stand for `minimum + scale * code`.
struct OffsetCodes {
  Floats minimum;
  Floats inverse_scale;
  float top;

  HWY_INLINE Floats code(Floats value) const {
    return clamp((value - minimum) * inverse_scale, 0, top);
  }
};

/// The line through a block's codes that best gives its values.
struct Line {
  Floats scale;
  Floats minimum;
};

/// Four grids of one spacing, each a quarter of a step above the last.
struct GridTrial {
  float more_steps;    ///< Between the least value and the greatest, than the codes have.
  float lowest_shift;  ///< In steps, from the grid that is centred on those two.
};

/// Those that together lost least on real weights, picked one by one from a fine mesh.
template <int bits>
inline constexpr auto kGridTrials = bits == 5 ? std::array<GridTrial, 6>{{{0, -0.5F},
                                                                          {-1.35F, -0.875F},
                                                                          {-2.55F, -0.875F},
                                                                          {0.45F, -0.375F},
                                                                          {-0.75F, -0.5F},
                                                                          {-3.6F, -0.875F}}}
                                              : std::array<GridTrial, 6>{{{0.18F, -0.375F},
                                                                          {-0.81F, -0.75F},
                                                                          {0.36F, -0.5F},
                                                                          {-1.89F, -1},
                                                                          {-0.63F, -0.625F},
                                                                          {0, -0.5F}}};

/// For values that span 0 to 1. Each trial takes the codes of a grid of about that width, and is
/// judged with the line that suits those best.
template <int bits>
HWY_NOINLINE Line best_line(const SmallWeights& shares, const SmallWeights& weights) {
  constexpr float kTop = (1 << bits) - 1;
  Floats total = floats(0), mean = floats(0);
  for (std::size_t i = 0; i < shares.size(); ++i) {
    total = total + weights[i];
    mean = mean + weights[i] * shares[i];
  }
  mean = mean / total;
  Line best{floats(1 / kTop), floats(0)};
  Floats least = hn::Inf(FloatsTag());
  for (const GridTrial& trial : kGridTrials<bits>) {
    constexpr std::array<float, 4> kShifts{0, 0.25F, 0.5F, 0.75F};
    const Floats steps = floats(kTop + trial.more_steps);
    const float shift = trial.lowest_shift - trial.more_steps / 2;
    std::array<Floats, kShifts.size()> misses, squares, slopes;
    for (auto* sums : {&misses, &squares, &slopes}) sums->fill(floats(0));
    Floats spread = floats(kNegligible);
    for (std::size_t i = 0; i < shares.size(); ++i) {
      const Floats position = shares[i] * steps, offset = (shares[i] - mean) * steps;
      spread = spread + weights[i] * offset * offset;
#pragma GCC unroll 4
      for (std::size_t k = 0; k < kShifts.size(); ++k) {
        const Floats miss =
            position - nearest(clamp(position + floats(shift + kShifts[k]), 0, kTop));
        const Floats weighted = weights[i] * miss;
        misses[k] = misses[k] + weighted;
        squares[k] = squares[k] + weighted * miss;
        slopes[k] = slopes[k] + weighted * offset;
      }
    }
    // The misses are regressed on the codes. Sums of misses keep the digits that sums of values
    // lose.
    for (std::size_t k = 0; k < kShifts.size(); ++k) {
      const Floats bias = misses[k] / total, variance = squares[k] - bias * misses[k];
      const Floats covariance = slopes[k] - variance;
      const Floats slope =
          covariance / hn::Max(spread - slopes[k] - covariance, total * floats(0.01F));
      const Floats error = (variance - slope * covariance) / (steps * steps);
      const Floats scale = (floats(1) + slope) / steps;
      const auto wins = error < least;
      best = {hn::IfThenElse(wins, scale, best.scale),
              hn::IfThenElse(wins, mean - scale * (mean * steps - bias), best.minimum)};
      least = hn::Min(error, least);
    }
  }
  return best;
}

/// Q4_1 and Q5_1.
template <int bits>
Floats encode_searched_with_minimum(const Blocks& blocks, const Destination& to) {
  constexpr float kTop = (1 << bits) - 1;
  SmallWeights weights, shares;
  weigh(blocks, weights.size(), weights.data(), kEmphasis<bits>);
  Floats low = blocks.values[0], high = low;
  for (std::size_t i = 1; i < shares.size(); ++i) {
    low = hn::Min(low, blocks.values[i]);
    high = hn::Max(high, blocks.values[i]);
  }
  const Floats width = high - low, inverse = inverse_or_zero(width);
  for (std::size_t i = 0; i < shares.size(); ++i) shares[i] = (blocks.values[i] - low) * inverse;
  const Line line = best_line<bits>(shares, weights);
  const Floats scale = signed_unit(hn::Abs(line.scale * width)),
               wanted = low + line.minimum * width;
  const Floats size = nearest_half(hn::Min(hn::Abs(wanted), floats(kHalfOverflow)));
  const Floats minimum = hn::IfThenElse(wanted < floats(0), hn::Neg(size), size);
  SmallQuads quads;
  to_quads(OffsetCodes{minimum, floats(1) / scale, kTop}, blocks.values, shares.size(),
           quads.data());
  const Words head = half_bits(scale) | hn::ShiftLeft<16>(half_bits(minimum));
  to.put(0, &head, 1);
  put_32_codes<bits>(quads.data(), 4, to);
  return hn::Max(hn::Max(scale, size), blocks.peak * floats(1.0F / 64));
}

/// FP4's codes, for a scale that is a power of two.
struct Fp4Codes {
  Floats inverse_scale;

  template <bool gives_code>
  HWY_INLINE Floats of_magnitude(Floats value) const {
    const Floats position = hn::Abs(value) * inverse_scale;
    Floats found = floats(0);
#pragma GCC unroll 7
    for (std::size_t i = 1; i < 8; ++i) {
      const float own = gives_code ? static_cast<float>(i) : static_cast<float>(kFp4[i]);
      found = hn::IfThenElse(position > floats(static_cast<float>(kFp4[i - 1] + kFp4[i]) / 2),
                             floats(own), found);
    }
    return found;
  }

  HWY_INLINE Floats code(Floats value) const {
    const Floats size = of_magnitude<true>(value);
    return size + hn::IfThenElseZero(hn::And(value<floats(0), size> floats(0)), floats(8));
  }
};

/// Tries the usual exponent, which may clip the peak, and its two neighbours.
inline Floats encode_mxfp4(const Blocks& blocks, const Destination& to) {
  SmallWeights weights;
  weigh(blocks, weights.size(), weights.data());
  // With these bounds every scale, its inverse and its multiples are normal numbers.
  const Words usual =
      hn::Min(hn::Max(hn::ShiftRight<23>(as_words(blocks.peak)), words(6)), words(253)) - words(2);
  const auto codes_for = [](Words exponent) HWY_ATTR {
    return Fp4Codes{as_floats(hn::ShiftLeft<23>(words(255) - exponent))};
  };
  Words best = usual;
  Floats least = hn::Inf(FloatsTag());
  for (const std::uint32_t above : {1U, 2U, 0U}) {
    const Words exponent = usual + words(above) - words(1);
    const Fp4Codes codes = codes_for(exponent);
    Floats error = floats(0);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const Floats miss = hn::Abs(blocks.values[i]) * codes.inverse_scale -
                          codes.of_magnitude<false>(blocks.values[i]);
      error = error + weights[i] * miss * miss;
    }
    error = error * floats(static_cast<float>(1U << 2 * above));
    best = as_words(hn::IfThenElse(error < least, as_floats(exponent), as_floats(best)));
    least = hn::Min(error, least);
  }
  SmallQuads quads;
  to_quads(codes_for(best), blocks.values, weights.size(), quads.data());
  store_column<1>(best, to.blocks, to.stride, to.rows);
  put_32_codes<4>(quads.data(), 1, to);
  return floats(0);
}

}  // namespace loadstone::kernels::ggml::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // toggling guard
