// Each kernel leaves to the reference what does not fill a vector.

#include <algorithm>
#include <bit>

#include "kernels/codes/codes.h"
#include "kernels/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/codes/codes_vector.cpp"
#include <hwy/foreach_target.h>  // Includes this file once for each target; it must come first.
#include <hwy/highway.h>

#include "kernels/columns-inl.h"
#include "kernels/float_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace loadstone::kernels::codes::HWY_NAMESPACE {
namespace {

#if LOADSTONE_HAS_VECTORS

using namespace loadstone::kernels::HWY_NAMESPACE;

using BytePerLaneTag = hn::Rebind<std::uint8_t, BitsTag>;

HWY_INLINE Floats load_floats(const std::byte* values, std::size_t i) {
  return load_lanes(FloatsTag(), values + i * sizeof(float));
}

HWY_INLINE void store_floats(Floats lanes, std::byte* values, std::size_t i) {
  store_lanes(FloatsTag(), lanes, values + i * sizeof(float));
}

/// A vector may be shorter than the table, which is then looked up a part at a time.
HWY_INLINE Floats look_up(const NibbleTable& table, Bits nibbles) {
  const FloatsTag tag;
  const auto indices = hn::IndicesFromVec(tag, nibbles & splat(kLanes - 1));
  Floats found = hn::TableLookupLanes(hn::LoadU(tag, table.data()), indices);
#pragma GCC unroll 4
  for (std::size_t part = kLanes; part < table.size(); part += kLanes) {
    const auto is_later = hn::RebindMask(tag, nibbles > splat(static_cast<int>(part) - 1));
    found = hn::IfThenElse(is_later, hn::TableLookupLanes(hn::LoadU(tag, &table[part]), indices),
                           found);
  }
  return found;
}

void look_up_nibbles(const NibbleTable& table, FirstNibble first, const std::byte* codes,
                     std::byte* values, std::size_t count) {
  // The bytes of 32 codes are spread out so that each lane has the byte of its own code.
  alignas(64) static constexpr auto kByteOfCode = [] {
    std::array<std::int32_t, 32> bytes{};
    for (int i = 0; i < 32; ++i) bytes[i] = i / 2;
    return bytes;
  }();
  const NibbleTable own = table;  // The compiler then knows that no store changes it.
  const Bits shifts =
      first == FirstNibble::Low ? hn::OddEven(splat(4), splat(0)) : hn::OddEven(splat(0), splat(4));
  const hn::Repartition<std::uint8_t, BitsTag> bytes;
  for (std::size_t done = 0; done < count; done += 32, codes += 16) {
    const auto run = hn::LoadDup128(bytes, reinterpret_cast<const std::uint8_t*>(codes));
#pragma GCC unroll 8
    for (std::size_t i = 0; i < 32; i += kLanes) {
      const Bits spread = hn::TableLookupBytes(run, hn::Load(BitsTag(), &kByteOfCode[i]));
      store_floats(look_up(own, (spread >> shifts) & splat(15)), values, done + i);
    }
  }
}

void extract_nibbles(int place, const std::byte* words, std::byte* values, std::size_t count) {
  std::size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const Bits shifted = hn::ShiftRightSame(load_lanes(BitsTag(), words + 4 * i), 4 * place);
    store_floats(hn::ConvertTo(FloatsTag(), shifted & splat(15)), values, i);
  }
  reference_kernels().extract_nibbles(place, words + 4 * i, values + 4 * i, count - i);
}

/// Replaces each vector by `change(vector, get)`, where `get(scales)` has each lane's scale. Calls
/// `rest(group, index of the first scale, values, count)` for what is left.
template <class Change, class Rest>
HWY_INLINE void change_groups(std::size_t group, std::byte* values, std::size_t count,
                              Change change, Rest rest) {
  std::size_t i = 0;
  if (group == 1) {
    for (; i + kLanes <= count; i += kLanes) {
      const auto get = [i](const float* scales)
                           HWY_ATTR { return hn::LoadU(FloatsTag(), scales + i); };
      store_floats(change(load_floats(values, i), get), values, i);
    }
    return rest(1, i, values + i * sizeof(float), count - i);
  }
  for (std::size_t index = 0; i < count; ++index) {
    const auto get = [index](const float* scales) HWY_ATTR { return floats(scales[index]); };
    const std::size_t end = i + std::min(group, count - i);
    for (; i + kLanes <= end; i += kLanes)
      store_floats(change(load_floats(values, i), get), values, i);
    if (HWY_UNLIKELY(i < end)) rest(group, index, values + i * sizeof(float), end - i);
    i = end;
  }
}

void multiply(std::size_t group, const float* scales, std::byte* values, std::size_t count) {
  change_groups(
      group, values, count, [=](Floats lanes, auto get) HWY_ATTR { return lanes * get(scales); },
      [=](std::size_t size, std::size_t first, std::byte* rest, std::size_t left) {
        reference_kernels().multiply(size, scales + first, rest, left);
      });
}

void shift_and_multiply(std::size_t group, const float* zeros, const float* scales,
                        std::byte* values, std::size_t count) {
  change_groups(
      group, values, count,
      [=](Floats lanes, auto get) HWY_ATTR { return (lanes - get(zeros)) * get(scales); },
      [=](std::size_t size, std::size_t first, std::byte* rest, std::size_t left) {
        reference_kernels().shift_and_multiply(size, zeros + first, scales + first, rest, left);
      });
}

void shift_and_multiply_by_index(const std::int32_t* indices, const float* zeros,
                                 const float* scales, std::byte* values, std::size_t count) {
  const FloatsTag tag;
  std::size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const Bits groups = hn::LoadU(BitsTag(), indices + i);
    const Floats shifted = load_floats(values, i) - hn::GatherIndex(tag, zeros, groups);
    store_floats(shifted * hn::GatherIndex(tag, scales, groups), values, i);
  }
  reference_kernels().shift_and_multiply_by_index(indices + i, zeros, scales,
                                                  values + i * sizeof(float), count - i);
}

void divide(std::size_t group, const float* scales, float limit, std::byte* values,
            std::size_t count) {
  change_groups(
      group, values, count,
      [=](Floats lanes, auto get) HWY_ATTR {
        const Floats quotient = lanes / get(scales);
        return hn::IfThenElse(hn::Abs(quotient) > floats(limit),
                              hn::CopySignToAbs(floats(limit), quotient), quotient);
      },
      [=](std::size_t size, std::size_t first, std::byte* rest, std::size_t left) {
        reference_kernels().divide(size, scales + first, limit, rest, left);
      });
}

void raise_maxima(std::size_t group, const std::byte* values, float* maxima, std::size_t count) {
  for (std::size_t i = 0; i < count; ++maxima) {
    const std::size_t end = i + std::min(group, count - i);
    Peak peak = splat(std::bit_cast<std::int32_t>(*maxima));
    for (; i + kLanes <= end; i += kLanes)
      peak = hn::Max(peak, magnitude_of(load_lanes(BitsTag(), values + i * sizeof(float))));
    *maxima = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(BitsTag(), peak)));
    if (HWY_UNLIKELY(i < end))
      reference_kernels().raise_maxima(group, values + i * sizeof(float), maxima, end - i);
    i = end;
  }
}

HWY_INLINE Bits int4_codes(Floats values) {
  return hn::BitCast(BitsTag(), low_byte(clamp(values, -8, 7), 8)) & splat(15);
}

HWY_INLINE Bits fp4_codes(Floats values) {
  // Codes are half a unit apart below 2, one apart below 4, and two apart from there.
  const Floats magnitude = hn::Min(hn::Abs(values), floats(6));
  const Words small = low_byte(magnitude + magnitude);
  const Words middle = low_byte(magnitude, 2);
  const Words large = low_byte(magnitude * floats(0.5), 4);
  const Words code = hn::Min(small, hn::Min(middle, large)) & words(7);
  return hn::BitCast(BitsTag(), code | (hn::ShiftRight<28>(as_words(values)) & words(8)));
}

/// Each lane has a group of its own, so its sum is in the reference's order.
void find_fp4_errors(const std::byte* values, const float* scales, float* errors,
                     std::size_t groups) {
  constexpr std::size_t kGroupBytes = kFp4ErrorGroup * sizeof(float);
  std::array<Floats, kFp4ErrorGroup> columns;
  std::size_t i = 0;
  for (; i + kLanes <= groups; i += kLanes) {
    load_columns(values + i * kGroupBytes, kFp4ErrorGroup, kLanes, columns.data());
    const Floats scale = hn::LoadU(FloatsTag(), scales + i);
    const Floats reciprocal = floats(1) / scale;
    Floats sum = floats(0);
    for (const Floats& column : columns) {
      const Floats value = hn::Abs(column);
      const Floats quotient = hn::Min(value * reciprocal, floats(6));
      // Adding 2^22 times its power of two rounds a number to FP4's single bit of mantissa.
      const Floats power = hn::Max(as_floats(as_words(quotient) & words(0x7F800000)), floats(1));
      const Floats large = power * floats(0x1p22F);
      const Floats error = (quotient + large - large) * scale - value;
      sum = sum + error * error;
    }
    hn::StoreU(sum, FloatsTag(), errors + i);
  }
  reference_kernels().find_fp4_errors(values + i * kGroupBytes, scales + i, errors + i, groups - i);
}

template <Bits (*codes_of)(Floats), auto rest>
void pack(const std::byte* values, std::byte* codes, std::size_t count) {
  const BitsTag tag;
  std::size_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    const Bits early = codes_of(load_floats(values, i));
    const Bits late = codes_of(load_floats(values, i + kLanes));
    const Bits bytes =
        hn::ConcatEven(tag, late, early) | hn::ShiftLeft<4>(hn::ConcatOdd(tag, late, early));
    store_lanes(BytePerLaneTag(), hn::DemoteTo(BytePerLaneTag(), bytes), codes + i / 2);
  }
  (reference_kernels().*rest)(values + i * sizeof(float), codes + i / 2, count - i);
}

const Kernels* vector_kernels() {
  static constexpr Kernels kKernels{look_up_nibbles,
                                    extract_nibbles,
                                    multiply,
                                    shift_and_multiply,
                                    shift_and_multiply_by_index,
                                    divide,
                                    raise_maxima,
                                    find_fp4_errors,
                                    pack<int4_codes, &Kernels::pack_int4>,
                                    pack<fp4_codes, &Kernels::pack_fp4>};
  return &kKernels;
}

#else

const Kernels* vector_kernels() { return &reference_kernels(); }

#endif  // LOADSTONE_HAS_VECTORS

}  // namespace
}  // namespace loadstone::kernels::codes::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace loadstone::kernels::codes {

HWY_EXPORT(vector_kernels);

const Kernels& kernels() { return *HWY_DYNAMIC_DISPATCH(vector_kernels)(); }

}  // namespace loadstone::kernels::codes
#endif  // HWY_ONCE
