// Loads and stores of each floating-point format, to and from vectors of F32 bit patterns.
//
// They are exact for ordinary values, whatever the thread's floating-point environment, except that
// a store of F16 on Arm needs rounding to nearest. Any other value (Inf, NaN, one that overflows,
// an F32 subnormal on its way to or from F64) gives lanes of no meaning, and lifts a `Peak` above
// the destination's `kLimit`.

// Highway compiles this file once for each target, so the guard toggles.
#if defined(LOADSTONE_FLOAT_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOADSTONE_FLOAT_LANES_INL_H
#undef LOADSTONE_FLOAT_LANES_INL_H
#else
#define LOADSTONE_FLOAT_LANES_INL_H
#endif

#include "kernels/vector_targets.h"

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>

#include "kernels/float_format.h"

#if LOADSTONE_HAS_VECTORS
HWY_BEFORE_NAMESPACE();
namespace loadstone::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Signed lanes, because every target can compare and narrow them.
using BitsTag = hn::ScalableTag<std::int32_t>;
using Bits = hn::Vec<BitsTag>;
/// The largest F32 magnitude that each lane has seen.
using Peak = Bits;

inline constexpr std::int32_t kMagnitudeMask = 0x7FFFFFFF;
inline constexpr std::int32_t kSmallestNormal = 0x00800000;
inline constexpr std::int32_t kLargestFinite = 0x7F7FFFFF;

HWY_INLINE Bits splat(std::int32_t value) { return hn::Set(BitsTag(), value); }
HWY_INLINE Bits magnitude_of(Bits bits) { return hn::And(bits, splat(kMagnitudeMask)); }
HWY_INLINE Bits sign_of(Bits bits) { return hn::AndNot(splat(kMagnitudeMask), bits); }

template <int shift>
HWY_INLINE Bits shift_in_zeros(Bits bits) {
  const hn::RebindToUnsigned<BitsTag> tag;
  return hn::BitCast(BitsTag(), hn::ShiftRight<shift>(hn::BitCast(tag, bits)));
}

/// NaN is above every `kLimit`, so it marks a lane as not ordinary.
template <class Mask>
HWY_INLINE Bits nan_where(Mask mask, Bits bits) {
  return hn::IfThenElse(mask, splat(kMagnitudeMask), bits);
}

// Memory is reached as bytes, which need no alignment.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_lanes(Tag tag, const std::byte* in) {
  const hn::Repartition<std::uint8_t, Tag> bytes;
  return hn::BitCast(tag, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(in)));
}

template <class Tag>
HWY_INLINE void store_lanes(Tag, hn::Vec<Tag> lanes, std::byte* out) {
  const hn::Repartition<std::uint8_t, Tag> bytes;
  hn::StoreU(hn::BitCast(bytes, lanes), bytes, reinterpret_cast<std::uint8_t*>(out));
}

/// A format of 8 or 16 bits. `load` and `store` move one vector of `Bits`.
template <const FloatFormat& format>
struct Lanes {
  static constexpr std::size_t kBytes = format.bits() / 8;
  using CodesTag = hn::Rebind<hwy::UnsignedFromSize<kBytes>, BitsTag>;

  static constexpr int kDropped = kF32.mantissa_bits - format.mantissa_bits;
  static constexpr int kSignShift = 32 - format.bits();
  static constexpr std::int32_t kRebias = (kF32.bias - format.bias) << kF32.mantissa_bits;
  /// The largest finite value, as F32.
  static constexpr auto kLimit =
      static_cast<std::int32_t>(format.max_finite() << kDropped) + kRebias;

  static constexpr bool kIsTopOfF32 = kRebias == 0;
  static constexpr bool kIsHardware = LOADSTONE_HAS_HARDWARE_F16 && format.bits() == 16 &&
                                      format.mantissa_bits == kF16.mantissa_bits;

  static HWY_INLINE Bits load(const std::byte* in) {
    if constexpr (kIsHardware) {
      const auto halves = load_lanes(hn::Rebind<hwy::float16_t, CodesTag>(), in);
      return hn::BitCast(BitsTag(), hn::PromoteTo(hn::RebindToFloat<BitsTag>(), halves));
    } else {
      const Bits codes = hn::PromoteTo(BitsTag(), load_lanes(CodesTag(), in));
      return kIsTopOfF32 ? hn::ShiftLeft<kSignShift>(codes) : widen(codes);
    }
  }

  static HWY_INLINE void store(Bits bits, std::byte* out, Peak&) {
    if constexpr (kIsHardware) {
      const hn::Rebind<hwy::float16_t, CodesTag> tag;
      store_lanes(tag, hn::DemoteTo(tag, hn::BitCast(hn::RebindToFloat<BitsTag>(), bits)), out);
    } else {
      const Bits codes = kIsTopOfF32 ? round_to_top(bits) : narrow(bits);
      store_lanes(CodesTag(), hn::DemoteTo(CodesTag(), codes), out);
    }
  }

 private:
  static HWY_INLINE Bits widen(Bits codes) {
    const hn::RebindToFloat<BitsTag> floats;
    const Bits magnitude = hn::And(codes, splat(format.magnitude_mask()));
    const Bits normal = hn::Add(hn::ShiftLeft<kDropped>(magnitude), splat(kRebias));
    // A subnormal is a whole number of steps. The product is exact, and normal as F32.
    const Bits step = splat(kRebias + (1 - format.mantissa_bits) * kSmallestNormal);
    const Bits subnormal = hn::BitCast(
        BitsTag(), hn::Mul(hn::ConvertTo(floats, magnitude), hn::BitCast(floats, step)));
    const Bits finite =
        hn::IfThenElse(hn::Gt(magnitude, splat(format.mantissa_mask())), normal, subnormal);
    return nan_where(hn::Gt(magnitude, splat(format.max_finite())),
                     hn::Or(finite, sign_of(hn::ShiftLeft<kSignShift>(codes))));
  }

  static HWY_INLINE Bits round_to_top(Bits bits) {
    const Bits odd = hn::And(shift_in_zeros<kDropped>(bits), splat(1));
    return shift_in_zeros<kDropped>(hn::Add(hn::Add(bits, splat((1 << (kDropped - 1)) - 1)), odd));
  }

  static HWY_INLINE Bits narrow(Bits bits) {
    // A normal result drops `kDropped` bits. Each step below the smallest normal exponent drops one
    // more, with the leading one made explicit.
    constexpr int kMinExponent = kF32.bias + format.min_exponent();
    const Bits magnitude = magnitude_of(bits);
    const Bits exponent = hn::Min(hn::ShiftRight<23>(magnitude), splat(kMinExponent));
    const Bits shift = hn::Min(hn::Sub(splat(kDropped + kMinExponent), exponent), splat(30));
    const Bits value =
        hn::Sub(magnitude, hn::Sub(hn::ShiftLeft<23>(exponent), splat(kSmallestNormal)));
    const Bits odd = hn::And(shift_each(value, shift), splat(1));
    const Bits under_half = shift_each(splat(kMagnitudeMask), hn::Sub(splat(32), shift));
    return hn::Or(shift_each(hn::Add(hn::Add(value, under_half), odd), shift),
                  shift_in_zeros<kSignShift>(sign_of(bits)));
  }

  static HWY_INLINE Bits shift_each(Bits bits, Bits shifts) {
    const hn::RebindToUnsigned<BitsTag> tag;
    return hn::BitCast(BitsTag(), hn::Shr(hn::BitCast(tag, bits), hn::BitCast(tag, shifts)));
  }
};

template <>
struct Lanes<kF32> {
  static constexpr std::size_t kBytes = 4;
  static constexpr std::int32_t kLimit = kLargestFinite;

  static HWY_INLINE Bits load(const std::byte* in) { return load_lanes(BitsTag(), in); }
  static HWY_INLINE void store(Bits bits, std::byte* out, Peak&) {
    store_lanes(BitsTag(), bits, out);
  }
};

/// `load` rounds, so it leads to F32 and no further: a second rounding would be wrong.
template <>
struct Lanes<kF64> {
  static constexpr std::size_t kBytes = 8;
  static constexpr std::int32_t kLimit = kLargestFinite;

  static HWY_INLINE Bits load(const std::byte* in) {
    const BitsTag tag;
    const Bits first = load_lanes(tag, in);
    const Bits second = load_lanes(tag, in + hn::Lanes(tag) * 4);
    const Bits low = hn::ConcatEven(tag, second, first);
    const Bits high = hn::ConcatOdd(tag, second, first);

    // The high word holds the exponent and 20 bits of mantissa; the low word adds three more.
    const Bits top = hn::Sub(magnitude_of(high), splat((kF64.bias - kF32.bias) << 20));
    const Bits kept = hn::Or(hn::ShiftLeft<3>(top), shift_in_zeros<29>(low));
    const Bits dropped = hn::Add(hn::And(low, splat((1 << 29) - 1)), hn::And(kept, splat(1)));
    const Bits rounded = hn::Add(kept, hn::ShiftRight<29>(hn::Add(dropped, splat((1 << 28) - 1))));

    const auto is_normal =
        hn::And(hn::Gt(top, splat((1 << 20) - 1)), hn::Lt(top, splat(255 << 20)));
    const auto vanishes = hn::Lt(top, splat(-23 * (1 << 20)));
    return hn::Or(sign_of(high),
                  hn::IfThenZeroElse(vanishes, nan_where(hn::Not(is_normal), rounded)));
  }

  static HWY_INLINE void store(Bits bits, std::byte* out, Peak& peak) {
    // The conversion is exact, but reads a subnormal as zero if the host has asked for that.
    const Bits magnitude = magnitude_of(bits);
    peak = nan_where(
        hn::And(hn::Gt(magnitude, splat(0)), hn::Lt(magnitude, splat(kSmallestNormal))), peak);
    const hn::RebindToFloat<BitsTag> floats;
    const hn::Half<decltype(floats)> half;
    const hn::Repartition<double, BitsTag> doubles;
    const auto values = hn::BitCast(floats, bits);
    store_lanes(doubles, hn::PromoteTo(doubles, hn::LowerHalf(half, values)), out);
    store_lanes(doubles, hn::PromoteTo(doubles, hn::UpperHalf(half, values)),
                out + hn::Lanes(doubles) * kBytes);
  }
};

}  // namespace loadstone::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif  // LOADSTONE_HAS_VECTORS

#endif  // toggling guard
