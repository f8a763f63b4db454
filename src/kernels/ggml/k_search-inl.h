// The search for the scales of Q4_K, Q5_K and Q6_K, with one block in each lane.
//
// A block has F16 units, and each of its parts has a scale (and a minimum) that is a small integer
// times the unit. ggml fits real scales and rounds them afterwards, which loses much of the fit.
// Here the units come first and the trials are of integers, so what is judged is what is stored.
// As in ggml, an error counts for more in a larger value.

// Highway compiles this file once for each target, so the guard toggles.
#if defined(LOADSTONE_GGML_K_SEARCH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOADSTONE_GGML_K_SEARCH_INL_H
#undef LOADSTONE_GGML_K_SEARCH_INL_H
#else
#define LOADSTONE_GGML_K_SEARCH_INL_H
#endif

#include "kernels/ggml/packing-inl.h"

HWY_BEFORE_NAMESPACE();
namespace loadstone::kernels::ggml::HWY_NAMESPACE {

/// Keeps sums of weights, and divisors, above zero. It is far below what a block can hold.
inline constexpr float kNegligible = 1e-18F;

/// The nearest F16 to `wanted` that is at least about `needed`. Among subnormals the nearest alone
/// can be far too small.
HWY_INLINE Floats unit_near(Floats wanted, Floats needed) {
  const Floats unit = nearest_half(wanted);
  return unit + hn::IfThenElseZero(unit < needed, floats(kSmallestHalf));
}

/// The least integer that is not clearly below the value.
HWY_INLINE Floats covering(Floats values) { return nearest(values + floats(0.45F)); }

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

  /// It leaves the part that holds the peak some scales to try on either side.
  static HWY_INLINE Floats unit_for(Floats peak) {
    const Floats unit =
        unit_near(peak * floats(1.0F / (32 * 124)), peak * floats(1.0F / (32 * 127)));
    return hn::Max(unit, floats(kSmallestHalf));
  }

  static HWY_INLINE Grid grid(Floats step) { return {floats(1) / step, floats(0), -32, 31}; }

  /// From -127 to 127, and never 0.
  static HWY_INLINE Floats best_scale(const Floats* values, Floats unit) {
    const Floats floor = mean_square<kValues>(values) * floats(0.5F) + floats(kNegligible);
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
    for (const float more : kTrials) {
      const Floats scale = clamp(tight + floats(more), 1, 127) * sign;
      const Floats error = error_of(values, weights.data(), unit * scale);
      best = hn::IfThenElse(error < least, scale, best);
      least = hn::IfThenElse(error < least, error, least);
    }
    return best;
  }

 private:
  static constexpr std::array<float, 6> kTrials{0, 1, 2, 3, 4, -1};

  static HWY_INLINE Floats error_of(const Floats* values, const Floats* weights, Floats step) {
    const Floats inverse_step = floats(1) / step;
    Floats sum = floats(0);
#pragma GCC unroll 4
    for (std::size_t i = 0; i < kValues; ++i) {
      const Floats position = values[i] * inverse_step;
      const Floats miss = position - nearest(clamp(position, -32, 31));
      sum = sum + weights[i] * miss * miss;
    }
    return sum * step * step;
  }
};

/// The least and the greatest of a part's values. A minimum cannot be positive, so nor is `low`.
struct Range {
  Floats low;
  Floats high;
};

/// What the parts of a block of Q4_K or Q5_K share.
struct Units {
  Floats scale;
  Floats minimum;
  float top;  ///< The highest code.

  HWY_INLINE Grid grid(Floats scales, Floats minimums) const {
    const Floats inverse_step = floats(1) / (scale * scales);
    return {inverse_step, minimum * minimums * inverse_step, 0, top};
  }
};

/// 32 values of Q4_K or Q5_K: `value = units.scale * scale * code - units.minimum * minimum`.
class OffsetPart {
 public:
  static constexpr std::size_t kValues = 32;

  static HWY_INLINE Range range_of(const Floats* values) {
    Range range{floats(0), values[0]};
    for (std::size_t i = 0; i < kValues; ++i) {
      range = {hn::Min(range.low, values[i]), hn::Max(range.high, values[i])};
    }
    return range;
  }

  /// For parts that are at most `widest` wide, and reach at most `deepest` below zero.
  static HWY_INLINE Units units_for(Floats widest, Floats deepest, float top) {
    const Floats scale = widest * floats(1 / (63 * top)), minimum = deepest * floats(1.0F / 63);
    return {hn::Max(unit_near(scale, scale * floats(0.99F)), floats(kSmallestHalf)),
            hn::Max(unit_near(minimum, minimum * floats(0.99F)), floats(kSmallestHalf)), top};
  }

  /// Searches.
  HWY_INLINE OffsetPart(const Floats* values, const Range& range, const Units& units)
      : values_(values), units_(units), per_minimum_(floats(1) / units.minimum) {
    const Floats floor = hn::Sqrt(mean_square<kValues>(values)) * floats(1) + floats(kNegligible);
    Floats total = floats(0);
    for (std::size_t i = 0; i < kValues; ++i) {
      weights_[i] = hn::Abs(values[i]) + floor;
      total = total + weights_[i];
    }
    total_weight_ = total;

    // First a grid that clips nothing, however coarse the units are for this part.
    const Floats per_scale = floats(1) / (units.scale * floats(units.top));
    const Floats deep = covering(hn::Neg(range.low) * per_minimum_);
    attempt(covering((range.high + deep * units.minimum) * per_scale), deep);

    const Floats tight = nearest((range.high - range.low) * per_scale);
    const Floats middle = (range.high + range.low) * floats(0.5F);
    for (const Trial& trial : kTrials) {
      const Floats scale = clamp(tight + floats(trial.more), 1, 63);
      const Floats depth = scale * units.scale * floats(units.top / 2 + trial.shift) - middle;
      attempt(scale, nearest(depth * per_minimum_));
    }
  }

  /// From 1 to 63.
  HWY_INLINE Floats scale() const { return scale_; }
  /// From 0 to 63.
  HWY_INLINE Floats minimum() const { return minimum_; }

 private:
  struct Trial {
    float more;   ///< Than the scale whose grid just spans the range.
    float shift;  ///< Of the grid from the middle of the range, in steps.
  };
  static constexpr std::array<Trial, 12> kTrials{{{-2, -0.33F},
                                                  {-2, 0},
                                                  {-2, 0.33F},
                                                  {-1, -0.33F},
                                                  {-1, 0},
                                                  {-1, 0.33F},
                                                  {0, -0.33F},
                                                  {0, 0},
                                                  {0, 0.33F},
                                                  {1, -0.33F},
                                                  {1, 0},
                                                  {1, 0.33F}}};

  /// Takes the codes that this grid gives, and judges them with the minimum that suits them best.
  HWY_NOINLINE void attempt(Floats scale, Floats minimum) {
    scale = clamp(scale, 1, 63);
    minimum = clamp(minimum, 0, 63);
    const Grid grid = units_.grid(scale, minimum);
    Floats misses = floats(0), squares = floats(0);
#pragma GCC unroll 4
    for (std::size_t i = 0; i < kValues; ++i) {
      const Floats miss = grid.position(values_[i]) - nearest(grid.code(values_[i]));
      const Floats weighted = weights_[i] * miss;
      misses = misses + weighted;
      squares = squares + weighted * miss;
    }
    const Floats step = units_.scale * scale;
    const Floats better =
        clamp(nearest(minimum - misses / total_weight_ * step * per_minimum_), 0, 63);
    const Floats moved = (better - minimum) * units_.minimum * grid.inverse_step;
    const Floats error =
        (squares + moved * (misses + misses + moved * total_weight_)) * step * step;
    const auto wins = error < least_error_;
    scale_ = hn::IfThenElse(wins, scale, scale_);
    minimum_ = hn::IfThenElse(wins, better, minimum_);
    least_error_ = hn::IfThenElse(wins, error, least_error_);
  }

  const Floats* values_;
  const Units& units_;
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
