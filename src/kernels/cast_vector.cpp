#include <algorithm>
#include <cfenv>
#include <cstddef>

#include "kernels/cast.h"
#include "kernels/float_format.h"
#include "kernels/ggml/decode.h"
#include "kernels/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cast_vector.cpp"
#include <hwy/foreach_target.h>  // Includes this file once for each target; it must come first.
#include <hwy/highway.h>

#include "kernels/float_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace loadstone::kernels::HWY_NAMESPACE {
namespace {

#if LOADSTONE_HAS_VECTORS

template <DType dtype>
constexpr const FloatFormat& format_of() {
  if constexpr (dtype == DType::F64) return kF64;
  if constexpr (dtype == DType::F32) return kF32;
  if constexpr (dtype == DType::F16) return kF16;
  if constexpr (dtype == DType::BF16) return kBF16;
  if constexpr (dtype == DType::F8_E4M3) return kE4M3;
  if constexpr (dtype == DType::F8_E5M2) return kE5M2;
}

/// Long enough that one check for a run costs nothing, and short enough to do again.
constexpr std::size_t kRun = 128;

/// Converts whole vectors. Returns false if a value is not ordinary, and the output is wrong.
template <DType from, DType to>
HWY_INLINE bool try_cast(const std::byte* in, std::byte* out, std::size_t count) {
  using From = Lanes<format_of<from>()>;
  using To = Lanes<format_of<to>()>;
  const BitsTag tag;
  Peak peak = hn::Zero(tag);
#pragma GCC unroll 4
  for (std::size_t i = 0; i < count; i += hn::MaxLanes(tag)) {
    const Bits bits = From::load(in + i * From::kBytes);
    peak = hn::Max(peak, magnitude_of(bits));
    To::store(bits, out + i * To::kBytes, peak);
  }
  if constexpr (from == DType::BF16 && to == DType::F32) return true;  // A shift suits any value.
  return hn::AllFalse(tag, hn::Gt(peak, splat(To::kLimit)));
}

/// Keeps special cases out of the vector loop: what `try_cast` declines goes to the reference.
template <DType from, DType to>
bool cast(const std::byte* in, std::byte* out, std::size_t count) {
  constexpr std::size_t kLanes = hn::MaxLanes(BitsTag());
  constexpr std::size_t kInBytes = Lanes<format_of<from>()>::kBytes;
  constexpr std::size_t kOutBytes = Lanes<format_of<to>()>::kBytes;
  // Arm's instruction for F16 rounds as the thread's environment says. That of x86 is told how.
  const bool rounds_oddly = HWY_ARCH_ARM && to == DType::F16 && std::fegetround() != FE_TONEAREST;
  if (count < kLanes || rounds_oddly) return find_reference_cast(from, to)(in, out, count);
  bool overflowed = false;
  while (count > 0) {
    if (count >= kRun && try_cast<from, to>(in, out, kRun)) {
      in += kRun * kInBytes;
      out += kRun * kOutBytes;
      count -= kRun;
      continue;
    }
    // The tail, or a run that was declined: a vector at a time, so that little goes the slow way.
    for (std::size_t i = 0; i < kRun && count > 0; i += kLanes) {
      const std::size_t size = std::min(count, kLanes);
      if (size < kLanes || !try_cast<from, to>(in, out, kLanes)) {
        overflowed |= find_reference_cast(from, to)(in, out, size);
      }
      in += size * kInBytes;
      out += size * kOutBytes;
      count -= size;
    }
  }
  return overflowed;
}

/// Quantised weights have codes of I8.
bool cast_i8_to_f32(const std::byte* in, std::byte* out, std::size_t count) {
  constexpr std::size_t kLanes = hn::MaxLanes(BitsTag());
  const hn::RebindToFloat<BitsTag> tag;
  for (; count >= kLanes; count -= kLanes, in += kLanes, out += kLanes * sizeof(float)) {
    const Bits numbers =
        hn::PromoteTo(BitsTag(), load_lanes(hn::Rebind<std::int8_t, BitsTag>(), in));
    store_lanes(tag, hn::ConvertTo(tag, numbers), out);
  }
  return count != 0 && find_reference_cast(DType::I8, DType::F32)(in, out, count);
}

template <DType from, DType... targets>
CastKernel find_among(DType to) {
  CastKernel kernel = nullptr;
  ((kernel = to == targets ? cast<from, targets> : kernel), ...);
  return kernel;
}

CastKernel find_vector_cast(DType from, DType to) {
  using enum DType;
  // clang-format off
  switch (from) {
    case F64:     return find_among<F64, F32>(to);
    case F32:     return find_among<F32, F64, F16, BF16, F8_E4M3, F8_E5M2>(to);
    case F16:     return find_among<F16, F32, BF16, F8_E4M3, F8_E5M2>(to);
    case BF16:    return find_among<BF16, F32, F16, F8_E4M3, F8_E5M2>(to);
    case F8_E4M3: return find_among<F8_E4M3, F32, F16, BF16>(to);
    case F8_E5M2: return find_among<F8_E5M2, F32, F16, BF16>(to);
    case I8:      return to == F32 ? cast_i8_to_f32 : nullptr;
    default:      return nullptr;
  }
  // clang-format on
}

#else

CastKernel find_vector_cast(DType, DType) { return nullptr; }

#endif  // LOADSTONE_HAS_VECTORS

}  // namespace
}  // namespace loadstone::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace loadstone::kernels {

HWY_EXPORT(find_vector_cast);

CastKernel find_cast(DType from, DType to) {
  if (dtype_info(from).kind == DTypeKind::Quantized && to == DType::F32) {
    return ggml::find_decoder(from);
  }
  const CastKernel kernel = HWY_DYNAMIC_DISPATCH(find_vector_cast)(from, to);
  return kernel != nullptr ? kernel : find_reference_cast(from, to);
}

}  // namespace loadstone::kernels
#endif  // HWY_ONCE
