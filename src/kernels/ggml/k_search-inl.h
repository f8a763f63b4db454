// The search for the scales of Q2_K, Q4_K, Q5_K and Q6_K, with one block in each lane.
//
// A block has F16 units, and each of its parts has a scale (and a minimum) that is a small integer
// times the unit. ggml fits real scales and rounds them afterwards, which loses much of the fit.
// Here the units come first and the trials are of integers, so what is judged is what is stored.
// Last, the units are fitted to the integers that won. As in ggml, an error counts for more in a
// larger value.

// Highway compiles this file once for each target, so the guard toggles.
#if defined(LOADSTONE_GGML_K_SEARCH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOADSTONE_GGML_K_SEARCH_INL_H
#undef LOADSTONE_GGML_K_SEARCH_INL_H
#else
#define LOADSTONE_GGML_K_SEARCH_INL_H
#endif

#include <span>

#include "kernels/ggml/fitting-inl.h"

HWY_BEFORE_NAMESPACE();
namespace loadstone::kernels::ggml::HWY_NAMESPACE {

/// The least integer that is not clearly below the value.
HWY_INLINE Floats covering(Floats values) { return nearest(values + floats(0.45F)); }

/// How far a position is from the nearest code from `-below` to `above`. The bounds are compared
/// as integers, which order the floats of one sign, since the search is short of float units.
HWY_INLINE Floats miss_of(Floats position, float below, float above) {
  const hn::RebindToSigned<FloatsTag> as_signed;
  const hn::RebindToUnsigned<FloatsTag> as_unsigned;
  const auto capped =
      hn::Min(hn::BitCast(as_signed, position), hn::BitCast(as_signed, floats(above)));
  const auto bounded =
      hn::Min(hn::BitCast(as_unsigned, capped), hn::BitCast(as_unsigned, floats(-below)));
  return position - nearest(hn::BitCast(FloatsTag(), bounded));
}

/// Codes from `lowest` to `highest`, which stand for `(code - origin) * step`.
struct Grid {
  Floats inverse_step;
  Floats origin;
  float lowest;
  float highest;

  HWY_INLINE Floats position(Floats value) const { return value * inverse_step + origin; }
  HWY_INLINE Floats code(Floats value) const { return clamp(position(value), lowest, highest); }
};

template <std::size_t count>
HWY_INLINE Floats mean_square(const Floats* values) {
  Floats sum = floats(0);
  for (std::size_t i = 0; i < count; ++i) sum = sum + values[i] * values[i];
  return sum * floats(1.0F / count);
}

/// 16 values of Q6_K: `value = unit * scale * code`, with codes from -32 to 31.
class SignedPart {
 public:
  static constexpr std::size_t kValues = 16;

  /// It leaves the part that holds the peak some larger scales to try.
  static HWY_INLINE Floats unit_for(Floats peak) {
    const Floats unit =
        unit_near(peak * floats(1.0F / (32 * 122)), peak * floats(1.0F / (32 * 127)));
    return hn::Max(unit, floats(kSmallestHalf));
  }

  static HWY_INLINE Grid grid(Floats step) { return {floats(1) / step, floats(0), -32, 31}; }

  /// From -127 to 127, and never 0. Adds the part, with that scale, to `fit`.
  static HWY_INLINE Floats best_scale(const Floats* values, Floats unit, UnitFit& fit) {
    const Floats floor = mean_square<kValues>(values) * floats(1.5F) + floats(kNegligible);
    std::array<Floats, kValues> weights;
    Floats low = floats(0), high = floats(0);
    for (std::size_t i = 0; i < kValues; ++i) {
      weights[i] = values[i] * values[i] + floor;
      low = hn::Min(low, values[i]);
      high = hn::Max(high, values[i]);
    }
    // The largest magnitude gets the negative codes, of which there is one more.
    const Floats sign = hn::IfThenElse(high > hn::Neg(low), floats(-1), floats(1));
    const Floats tight = nearest(hn::Max(high, hn::Neg(low)) / (unit * floats(32)));

    Floats best = floats(1), least = hn::Inf(FloatsTag());
    for (int first = -1; first <= 10; first += kTogether) {
      Trials scales;
      for (int k = 0; k < kTogether; ++k) {
        scales[k] = clamp(tight + floats(static_cast<float>(first + k)), 1, 127) * sign;
      }
      const Trials errors = errors_of(values, weights.data(), unit, scales);
      for (int k = 0; k < kTogether; ++k) {
        best = hn::IfThenElse(errors[k] < least, scales[k], best);
        least = hn::IfThenElse(errors[k] < least, errors[k], least);
      }
    }
    const Grid chosen = grid(unit * best);
    for (std::size_t i = 0; i < kValues; ++i) {
      fit.add(values[i], weights[i], best * nearest(chosen.code(values[i])), floats(0));
    }
    return best;
  }

 private:
  /// Scales that are tried side by side hide each other's latencies.
  static constexpr int kTogether = 6;
  using Trials = std::array<Floats, kTogether>;

  static HWY_INLINE Trials errors_of(const Floats* values, const Floats* weights, Floats unit,
                                     const Trials& scales) {
    Trials inverse_steps, sums;
    for (int k = 0; k < kTogether; ++k) {
      inverse_steps[k] = floats(1) / (unit * scales[k]);
      sums[k] = floats(0);
    }
    for (std::size_t i = 0; i < kValues; ++i) {
#pragma GCC unroll 6
      for (int k = 0; k < kTogether; ++k) {
        const Floats miss = miss_of(values[i] * inverse_steps[k], 32, 31);
        sums[k] = sums[k] + weights[i] * miss * miss;
      }
    }
    for (int k = 0; k < kTogether; ++k) sums[k] = sums[k] * (unit * scales[k]) * (unit * scales[k]);
    return sums;
  }
};

/// The least and the greatest of a part's values. A minimum cannot be positive, so nor is `low`.
struct Range {
  Floats low;
  Floats high;
};

/// A part of Q2_K, Q4_K or Q5_K: `value = units.scale * scale * code - units.minimum * minimum`.
/// The scale and the minimum are at most `kMost`.
template <std::size_t kValues, int kMost>
class OffsetPart {
 public:
  static HWY_INLINE Range range_of(const Floats* values) {
    Range range{floats(0), values[0]};
    for (std::size_t i = 0; i < kValues; ++i) {
      range = {hn::Min(range.low, values[i]), hn::Max(range.high, values[i])};
    }
    return range;
  }

  /// `top` is the highest code.
  static HWY_INLINE Grid grid(const Units& units, float top, Floats scale, Floats minimum) {
    const Floats inverse_step = floats(1) / (units.scale * scale);
    return {inverse_step, units.minimum * minimum * inverse_step, 0, top};
  }

  /// For parts that are at most `widest` wide, and reach at most `deepest` below zero. Those too
  /// have some larger integers left to try.
  static HWY_INLINE Units units_for(Floats widest, Floats deepest, float top) {
    // A grid of four codes is best somewhat narrower than the values.
    const float share = kMost == 63 ? 61 : 15;
    const Floats scale = widest * floats(1 / (share * top)),
                 minimum = deepest * floats(1.0F / share);
    return {hn::Max(unit_near(scale, scale * floats(0.96F)), floats(kSmallestHalf)),
            hn::Max(unit_near(minimum, minimum * floats(0.96F)), floats(kSmallestHalf))};
  }

  /// Searches. The weights may be null.
  HWY_INLINE OffsetPart(const Floats* values, const Floats* weights, const Range& range,
                        const Units& units, float top)
      : values_(values), units_(units), top_(top), per_minimum_(floats(1) / units.minimum) {
    const Floats floor =
        hn::Sqrt(mean_square<kValues>(values)) * floats(1.5F) + floats(kNegligible);
    Floats total = floats(0);
    for (std::size_t i = 0; i < kValues; ++i) {
      weights_[i] = weights ? weights[i] : hn::Abs(values[i]) + floor;
      total = total + weights_[i];
    }
    total_weight_ = total;

    // First a grid that clips nothing, however coarse the units are for this part.
    const Floats per_scale = floats(1) / (units.scale * floats(top));
    const Floats deep = covering(hn::Neg(range.low) * per_minimum_);
    attempt<1>(covering((range.high + deep * units.minimum) * per_scale), {deep});

    // Then grids about as wide as the range, each shifted by parts of a step from its middle.
    const Floats tight = nearest((range.high - range.low) * per_scale);
    const Floats middle = (range.high + range.low) * floats(0.5F);
    // Uneven weights reward a wider and finer search.
    using Offsets = std::span<const float>;
    for (const float more : kMost < 63 ? Offsets(kOfFourCodes)
                            : weights  ? Offsets(kFine)
                                       : Offsets(kCoarse)) {
      const Floats scale = clamp(tight + floats(more), 1, kMost);
      const auto shifted = [&](float shift) HWY_ATTR {
        return nearest((scale * units.scale * floats(top / 2 + shift) - middle) * per_minimum_);
      };
      attempt<4>(scale, {shifted(-0.45F), shifted(-0.15F), shifted(0.15F), shifted(0.45F)});
    }

    // Last the scales on either side of the winner, about the same middle.
    const Floats won = scale_, minimum = minimum_;
    const Floats deeper = nearest(units.scale * floats(top / 2) * per_minimum_);
    attempt<1>(won + floats(1), {minimum + deeper});
    attempt<1>(won - floats(1), {minimum - deeper});
  }

  /// From 1.
  HWY_INLINE Floats scale() const { return scale_; }
  /// From 0.
  HWY_INLINE Floats minimum() const { return minimum_; }

  HWY_INLINE void add_to(UnitFit& fit) const {
    const Grid chosen = grid(units_, top_, scale_, minimum_);
    for (std::size_t i = 0; i < kValues; ++i) {
      fit.add(values_[i], weights_[i], scale_ * nearest(chosen.code(values_[i])), minimum_);
    }
  }

 private:
  // How far the scales that are tried are from the one that just spans the values.
  static constexpr std::array<float, 4> kOfFourCodes{-3, -2, -1, 0}, kCoarse{-3, -1, 1, 3};
  static constexpr std::array<float, 8> kFine{-5, -3, -2, -1, 0, 1, 3, 5};

  /// Takes the codes that each of these grids gives, and judges them with the minimum that suits
  /// them best. Grids of one scale share part of the work, and hide each other's latencies.
  template <std::size_t count>
  HWY_NOINLINE void attempt(Floats scale, const std::array<Floats, count>& wanted_minimums) {
    scale = clamp(scale, 1, kMost);
    std::array<Floats, count> minimums, origins, misses, squares;
    const Floats step = units_.scale * scale, inverse_step = floats(1) / step;
    for (std::size_t k = 0; k < count; ++k) {
      minimums[k] = clamp(wanted_minimums[k], 0, kMost);
      origins[k] = grid(units_, top_, scale, minimums[k]).origin;
      misses[k] = squares[k] = floats(0);
    }
    for (std::size_t i = 0; i < kValues; ++i) {
      const Floats steps = values_[i] * inverse_step;
#pragma GCC unroll 4
      for (std::size_t k = 0; k < count; ++k) {
        const Floats miss = miss_of(steps + origins[k], 0, top_);
        const Floats weighted = weights_[i] * miss;
        misses[k] = misses[k] + weighted;
        squares[k] = squares[k] + weighted * miss;
      }
    }
#pragma GCC unroll 4
    for (std::size_t k = 0; k < count; ++k) {
      const Floats better =
          clamp(nearest(minimums[k] - misses[k] / total_weight_ * step * per_minimum_), 0, kMost);
      const Floats moved = (better - minimums[k]) * units_.minimum * inverse_step;
      const Floats error =
          (squares[k] + moved * (misses[k] + misses[k] + moved * total_weight_)) * step * step;
      const auto wins = error < least_error_;
      scale_ = hn::IfThenElse(wins, scale, scale_);
      minimum_ = hn::IfThenElse(wins, better, minimum_);
      least_error_ = hn::IfThenElse(wins, error, least_error_);
    }
  }

  const Floats* values_;
  const Units& units_;
  float top_;
  Floats per_minimum_;
  std::array<Floats, kValues> weights_;
  Floats total_weight_;
  Floats scale_ = floats(1);
  Floats minimum_ = floats(0);
  Floats least_error_ = hn::Inf(FloatsTag());
};

}  // namespace loadstone::kernels::ggml::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // toggling guard
