// What the searches for scales share, with one block in each lane.

// Highway compiles this file once for each target, so the guard toggles.
#if defined(LOADSTONE_GGML_FITTING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOADSTONE_GGML_FITTING_INL_H
#undef LOADSTONE_GGML_FITTING_INL_H
#else
#define LOADSTONE_GGML_FITTING_INL_H
#endif

#include "kernels/ggml/packing-inl.h"

HWY_BEFORE_NAMESPACE();
namespace loadstone::kernels::ggml::HWY_NAMESPACE {

/// Keeps sums of weights, and divisors, above zero. It is far below what a block can hold.
inline constexpr float kNegligible = 1e-18F;

/// The nearest F16 to `wanted` that is at least about `needed`. Among subnormals the nearest alone
/// can be far too small. One that overflows is at least `kHalfOverflow`, and never NaN.
HWY_INLINE Floats unit_near(Floats wanted, Floats needed) {
  const Floats unit = nearest_half(hn::Min(wanted, floats(kHalfOverflow)));
  return unit + hn::IfThenElseZero(unit < needed, floats(kSmallestHalf));
}

/// What the parts of a block share. Most types have no minimum.
struct Units {
  Floats scale;
  Floats minimum;
};

/// Least squares for `value = units.scale * multiple - units.minimum * minimum`.
class UnitFit {
 public:
  HWY_INLINE explicit UnitFit(const Units& units) : units_(units) {}

  HWY_INLINE void add(Floats value, Floats weight, Floats multiple, Floats minimum) {
    const Floats miss = value - (units_.scale * multiple - units_.minimum * minimum);
    const Floats a = weight * multiple, b = weight * minimum;
    aa_ = aa_ + a * multiple;
    ab_ = ab_ + a * minimum;
    bb_ = bb_ + b * minimum;
    a_miss_ = a_miss_ + a * miss;
    b_miss_ = b_miss_ + b * miss;
  }

  /// The fit as F16, or the old units where those are no worse.
  HWY_INLINE Units units() const {
    // In a constant block either unit can stand in for the other. The damping keeps both.
    const Floats ratio = ab_ / bb_, free = aa_ * floats(1.0001F) - ratio * ab_;
    const Floats scale = moved(units_.scale, (a_miss_ - ratio * b_miss_) / free);
    const Floats a = scale - units_.scale;
    const Floats minimum = moved(units_.minimum, (a * ab_ - b_miss_) / bb_);
    const Floats b = units_.minimum - minimum;
    const Floats gain = a * a_miss_ + b * b_miss_ - a * b * ab_;
    const auto wins = gain + gain > a * a * aa_ + b * b * bb_;
    return {hn::IfThenElse(wins, scale, units_.scale),
            hn::IfThenElse(wins, minimum, units_.minimum)};
  }

 private:
  static HWY_INLINE Floats moved(Floats unit, Floats by) {
    return nearest_half(clamp(unit + by, kSmallestHalf, kLargestHalf));
  }

  Units units_;
  // Weighted sums of products, where `a` is the multiple and `b` the minimum.
  Floats aa_ = floats(kNegligible), ab_ = floats(0), bb_ = floats(kNegligible);
  Floats a_miss_ = floats(0), b_miss_ = floats(0);
};

inline constexpr float kUsualEmphasis = 0.6F;

/// How much the squared error of each of `count` values counts. Clipping the larger values would
/// shrink every output alike, so those count for more than their importance says: one of the mean
/// magnitude counts for `emphasis` more than a zero.
HWY_NOINLINE inline void weigh(const Blocks& blocks, std::size_t count, Floats* weights,
                               float emphasis = kUsualEmphasis) {
  std::array<Floats, 4> sums;
  sums.fill(floats(0));
  for (std::size_t i = 0; i < count; i += sums.size()) {
#pragma GCC unroll 4
    for (std::size_t k = 0; k < sums.size(); ++k) sums[k] = sums[k] + hn::Abs(blocks.values[i + k]);
  }
  const Floats sum = hn::Max(sums[0] + sums[1] + sums[2] + sums[3], floats(kNegligible));
  const Floats slope = floats(static_cast<float>(count) * emphasis) / sum;
  for (std::size_t i = 0; i < count; ++i) {
    weights[i] = hn::Abs(blocks.values[i]) * slope + floats(1);
    if (blocks.importance != nullptr) weights[i] = weights[i] * blocks.importance[i];
  }
}

/// The nearest F16 of either sign, which is never 0.
HWY_INLINE Floats signed_unit(Floats wanted) {
  const Floats size = hn::Abs(wanted);
  return hn::CopySignToAbs(hn::Max(unit_near(size, size * floats(0.96F)), floats(kSmallestHalf)),
                           wanted);
}

}  // namespace loadstone::kernels::ggml::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // toggling guard
