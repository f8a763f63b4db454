// The search for scales of either sign, `value = scale * number`, with one block in each lane.
//
// Each trial puts the value of the largest magnitude at some place near an end of the numbers,
// takes the numbers that the others then get, and is judged with the scale that suits those best.
// The places are those that together lost least on real weights, picked one by one from a fine row.

// Highway compiles this file once for each target, so the guard toggles.
#if defined(LOADSTONE_GGML_SCALE_SEARCH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOADSTONE_GGML_SCALE_SEARCH_INL_H
#undef LOADSTONE_GGML_SCALE_SEARCH_INL_H
#else
#define LOADSTONE_GGML_SCALE_SEARCH_INL_H
#endif

#include "kernels/ggml/fitting-inl.h"
#include "kernels/ggml/pairs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace loadstone::kernels::ggml::HWY_NAMESPACE {

// Each kind of numbers gives the number or the code that is nearest to a position. `kHeaviest` is
// the largest integer weight with which a part's sums fit 32 bits.

/// Whole numbers from `-zero` to `zero - 1`.
template <int zero>
struct WholeNumbers {
  static constexpr float kHeaviest = 32767;
  static constexpr std::array<float, 8> kPlaces =
      zero == 4    ? std::array<float, 8>{-4.125, -3.25, -4.75, -3.75, -5.75, 4.125, 3, -4.375}
      : zero == 8  ? std::array<float, 8>{-8.125, -7.125, -8.75, -7.75, -6.125, -9.5, -8.375, -6.75}
      : zero == 16 ? std::array<float, 8>{-16, 15, -16.5, -14.125, 13, -15.625, -17.125, -12.125}
                   : std::array<float, 8>{-32, 31, 30, 29, -28, -25, -27, -32.5};

  static HWY_INLINE Pairs number(Pairs position) { return within(position, -zero, zero - 1); }
  static HWY_INLINE Floats code(Floats position) {
    return clamp(position + floats(zero), 0, 2 * zero - 1);
  }
};

/// Those of IQ4_NL and IQ4_XS.
struct NonLinearNumbers {
  static constexpr float kHeaviest = 4095;
  static constexpr std::array<float, 12> kPlaces{-128, 114, -110, -136, -122, 124,
                                                 -102, 108, -142, 90,   -86,  118};

  static HWY_INLINE Pairs number(Pairs position) {
    Pairs found = both(kNonLinear[0]);
#pragma GCC unroll 15
    for (std::size_t i = 1; i < kNonLinear.size(); ++i)
      found = if_above(position, (kNonLinear[i - 1] + kNonLinear[i]) >> 1, kNonLinear[i], found);
    return found;
  }

  static HWY_INLINE Floats code(Floats position) {
    Floats found = floats(0);
#pragma GCC unroll 15
    for (std::size_t i = 1; i < kNonLinear.size(); ++i) {
      const float border = static_cast<float>(kNonLinear[i - 1] + kNonLinear[i]) / 2;
      found = hn::IfThenElse(position > floats(border), floats(static_cast<float>(i)), found);
    }
    return found;
  }
};

template <class Numbers>
struct ScaledCodes {
  Floats inverse_scale;

  HWY_INLINE Floats code(Floats value) const { return Numbers::code(value * inverse_scale); }
};

/// 0 for a scale of 0.
HWY_INLINE Floats inverse_or_zero(Floats scale) {
  return hn::IfThenElseZero(hn::Abs(scale) > floats(kNegligible), floats(1) / scale);
}

/// Values that share a scale, as shares of their extreme in 16 bits.
template <class Numbers, std::size_t kValues>
class SignedValues {
 public:
  /// The weighted sums of share times number, and of number squared.
  struct Sums {
    Floats products;
    Floats squares;
  };

  HWY_INLINE void take(const Floats* values, const Floats* weights) {
    Floats low = floats(0), high = floats(0);
    heaviest_ = floats(kNegligible);
    for (std::size_t i = 0; i < kValues; ++i) {
      low = hn::Min(low, values[i]);
      high = hn::Max(high, values[i]);
      heaviest_ = hn::Max(heaviest_, weights[i]);
    }
    extreme_ = hn::IfThenElse(high > hn::Neg(low), high, low);
    const Floats inverse = inverse_or_zero(extreme_) * floats(32767);
    const Floats per_weight = floats(Numbers::kHeaviest) / heaviest_;
    for (std::size_t i = 0; i < kValues / 2; ++i) {
      const Pairs shares = pair_of(values[2 * i] * inverse, values[2 * i + 1] * inverse);
      weights_[i] = pair_of(weights[2 * i] * per_weight, weights[2 * i + 1] * per_weight);
      weighted_[i] = scaled(shares, weights_[i]);
      eighths_[i] = scaled(shares, both(32768 / 8));
    }
  }

  HWY_INLINE Floats extreme() const { return extreme_; }
  /// What the sums are to be multiplied by, to be added to those of other values.
  HWY_INLINE Floats heaviest() const { return heaviest_; }

  /// With the extreme at each of these places. Trials side by side hide each other's latencies.
  template <std::size_t count>
  HWY_INLINE std::array<Sums, count> attempt(const std::array<Floats, count>& places) const {
    std::array<Pairs, count> factors;
    std::array<Integers, count> products, squares;
    for (std::size_t k = 0; k < count; ++k) {
      factors[k] = pair_of(places[k] * floats(8), places[k] * floats(8));
      products[k] = squares[k] = hn::Zero(IntegersTag());
    }
    for (std::size_t i = 0; i < kValues / 2; ++i) {
#pragma GCC unroll 4
      for (std::size_t k = 0; k < count; ++k) {
        const Pairs number = Numbers::number(scaled(eighths_[i], factors[k]));
        products[k] = dot(weighted_[i], number, products[k]);
        squares[k] = dot(weights_[i], squared(number), squares[k]);
      }
    }
    std::array<Sums, count> sums;
    for (std::size_t k = 0; k < count; ++k)
      sums[k] = {hn::ConvertTo(FloatsTag(), products[k]), hn::ConvertTo(FloatsTag(), squares[k])};
    return sums;
  }

  /// The real scale with the least weighted error among the trials.
  HWY_NOINLINE Floats best_scale() const {
    Floats best = floats(0), most_explained = floats(0);
    for (std::size_t first = 0; first < Numbers::kPlaces.size(); first += 4) {
      const float* place = &Numbers::kPlaces[first];
      for (const Sums& sums :
           attempt<4>({floats(place[0]), floats(place[1]), floats(place[2]), floats(place[3])})) {
        const Floats scale = sums.products / hn::Max(sums.squares, floats(1));
        const Floats explained = scale * sums.products;
        best = hn::IfThenElse(explained > most_explained, scale, best);
        most_explained = hn::Max(explained, most_explained);
      }
    }
    return best * extreme_;
  }

 private:
  std::array<Pairs, kValues / 2> eighths_, weights_, weighted_;
  Floats extreme_;
  Floats heaviest_;
};

/// The scales of a block of 256. Each is a whole number from `-kZero` to `kZero - 1`, times one
/// unit.
template <class Numbers, std::size_t kPartValues, int kZero>
class SignedScales {
 public:
  static constexpr std::size_t kParts = 256 / kPartValues;

  /// Searches, and gives the 64 quads of codes.
  HWY_INLINE SignedScales(const Blocks& blocks, Words* quads) {
    std::array<Floats, 256> weights;
    weigh(blocks, weights.size(), weights.data());
    std::array<SignedValues<Numbers, kPartValues>, kParts> parts;
    Floats extreme = floats(0);
    for (std::size_t i = 0; i < kParts; ++i) {
      parts[i].take(blocks.values + i * kPartValues, &weights[i * kPartValues]);
      scales_[i] = parts[i].best_scale();
      extreme = hn::IfThenElse(hn::Abs(scales_[i]) > hn::Abs(extreme), scales_[i], extreme);
    }
    const Floats first_unit = signed_unit(extreme * floats(-1.0F / kZero));
    const Floats per_unit = floats(1) / first_unit;
    Floats products = floats(kNegligible), squares = floats(kNegligible);
    for (std::size_t i = 0; i < kParts; ++i)
      scales_[i] = best_whole_scale(parts[i], scales_[i] * per_unit, per_unit, products, squares);
    unit_ = signed_unit(first_unit * clamp(products / squares, 0.5F, 2));
    largest_ =
        hn::Max(hn::Max(hn::Abs(first_unit), hn::Abs(unit_)), blocks.peak * floats(1.0F / 8192));
    for (std::size_t i = 0; i < kParts; ++i) {
      to_quads(ScaledCodes<Numbers>{inverse_or_zero(unit_ * scales_[i])},
               blocks.values + i * kPartValues, kPartValues, quads + i * kPartValues / 4);
    }
  }

  HWY_INLINE Floats unit() const { return unit_; }
  /// As a `BlockEncoder` returns.
  HWY_INLINE Floats largest() const { return largest_; }
  /// Four scales, each with `kZero` added. The first is of this part, and the others `step` apart.
  HWY_INLINE Words quad(std::size_t part, std::size_t step = 1) const {
    return quad_of(scales_[part], scales_[part + step], scales_[part + 2 * step],
                   scales_[part + 3 * step], kZero);
  }

 private:
  /// The better of the two on either side of `wanted`. Adds its sums to those that fit the unit.
  static HWY_INLINE Floats best_whole_scale(const SignedValues<Numbers, kPartValues>& part,
                                            Floats wanted, Floats per_unit, Floats& products,
                                            Floats& squares) {
    const Floats extreme = part.extreme() * per_unit;
    const Floats below = clamp(nearest(wanted - floats(0.5F)), -kZero, kZero - 2);
    const std::array scales{below, below + floats(1)};
    const auto place_for = [&](Floats scale) HWY_ATTR {
      return clamp(extreme * inverse_or_zero(scale), -4000, 4000);
    };
    auto sums = part.template attempt<2>({place_for(scales[0]), place_for(scales[1])});
    std::array<Floats, 2> gains;
    for (std::size_t k = 0; k < 2; ++k) {
      sums[k] = {sums[k].products * extreme * scales[k], sums[k].squares * scales[k] * scales[k]};
      gains[k] = sums[k].products + sums[k].products - sums[k].squares;
    }
    const auto is_above = gains[1] > gains[0];
    products =
        products + part.heaviest() * hn::IfThenElse(is_above, sums[1].products, sums[0].products);
    squares =
        squares + part.heaviest() * hn::IfThenElse(is_above, sums[1].squares, sums[0].squares);
    return hn::IfThenElse(is_above, scales[1], scales[0]);
  }

  std::array<Floats, kParts> scales_;
  Floats unit_;
  Floats largest_;
};

}  // namespace loadstone::kernels::ggml::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // toggling guard
