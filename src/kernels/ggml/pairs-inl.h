// Two 16-bit integers in each lane, with which a search does twice as much in each operation.

// Highway compiles this file once for each target, so the guard toggles.
#if defined(LOADSTONE_GGML_PAIRS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOADSTONE_GGML_PAIRS_INL_H
#undef LOADSTONE_GGML_PAIRS_INL_H
#else
#define LOADSTONE_GGML_PAIRS_INL_H
#endif

#include "kernels/ggml/packing-inl.h"

HWY_BEFORE_NAMESPACE();
namespace loadstone::kernels::ggml::HWY_NAMESPACE {

using IntegersTag = hn::RebindToSigned<FloatsTag>;
using Integers = hn::Vec<IntegersTag>;

/// The integers nearest to two values that 16 bits hold.
HWY_INLINE Words pair_bits(Floats first, Floats second) {
  const Floats rounder = floats(0x1.8p23F);
  return (as_words(first + rounder) & words(0xFFFF)) |
         hn::ShiftLeft<16>(as_words(second + rounder));
}

// `scaled` is a product over 32768, rounded. `dot` adds the two products of each lane to a sum.

#if HWY_TARGET == HWY_SCALAR

using Pairs = std::array<int, 2>;

HWY_INLINE Pairs both(int value) { return {value, value}; }
HWY_INLINE Pairs pair_of(Floats first, Floats second) {
  const std::uint32_t bits = hn::GetLane(pair_bits(first, second));
  return {static_cast<std::int16_t>(bits), static_cast<std::int16_t>(bits >> 16U)};
}
HWY_INLINE Pairs scaled(Pairs a, Pairs b) {
  return {(a[0] * b[0] + 0x4000) >> 15, (a[1] * b[1] + 0x4000) >> 15};
}
HWY_INLINE Pairs squared(Pairs a) { return {a[0] * a[0], a[1] * a[1]}; }
HWY_INLINE Pairs within(Pairs a, int lowest, int highest) {
  return {std::clamp(a[0], lowest, highest), std::clamp(a[1], lowest, highest)};
}
HWY_INLINE Pairs if_above(Pairs a, int border, int then, Pairs otherwise) {
  return {a[0] > border ? then : otherwise[0], a[1] > border ? then : otherwise[1]};
}
HWY_INLINE Integers dot(Pairs a, Pairs b, Integers sum) {
  return sum + hn::Set(IntegersTag(), a[0] * b[0] + a[1] * b[1]);
}

#else

using PairsTag = hn::Repartition<std::int16_t, FloatsTag>;
using Pairs = hn::Vec<PairsTag>;

HWY_INLINE Pairs both(int value) { return hn::Set(PairsTag(), static_cast<std::int16_t>(value)); }
HWY_INLINE Pairs pair_of(Floats first, Floats second) {
  return hn::BitCast(PairsTag(), pair_bits(first, second));
}
HWY_INLINE Pairs scaled(Pairs a, Pairs b) { return hn::MulFixedPoint15(a, b); }
HWY_INLINE Pairs squared(Pairs a) { return a * a; }
HWY_INLINE Pairs within(Pairs a, int lowest, int highest) {
  return hn::Min(hn::Max(a, both(lowest)), both(highest));
}
HWY_INLINE Pairs if_above(Pairs a, int border, int then, Pairs otherwise) {
  return hn::IfThenElse(a > both(border), both(then), otherwise);
}
HWY_INLINE Integers dot(Pairs a, Pairs b, Integers sum) {
  Integers rest = hn::Zero(IntegersTag());
  const Integers some =
      hn::ReorderWidenMulAccumulate(IntegersTag(), a, b, hn::Zero(IntegersTag()), rest);
  return sum + hn::RearrangeToOddPlusEven(some, rest);
}

#endif

}  // namespace loadstone::kernels::ggml::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // toggling guard
