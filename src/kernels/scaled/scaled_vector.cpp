#include <algorithm>

#include "kernels/scaled/scaled.h"
#include "kernels/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/scaled/scaled_vector.cpp"
#include <hwy/foreach_target.h>  // Includes this file once for each target; it must come first.
#include <hwy/highway.h>

#include "kernels/columns-inl.h"
#include "kernels/float_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace loadstone::kernels::scaled::HWY_NAMESPACE {
namespace {

#if LOADSTONE_HAS_VECTORS

using namespace loadstone::kernels::HWY_NAMESPACE;

/// The decoders take this many codes at a time. They fill whole bytes, and 16 at most.
constexpr std::size_t kRun = 16;

/// For each code of a run: the two bytes that hold it, its bits in them, and what undoes its shift.
struct alignas(64) Unpacking {
  std::array<std::uint32_t, kRun> bytes;
  std::array<std::uint32_t, kRun> masks;
  std::array<float, kRun> factors;
};

/// Indexed by the width of a code.
constexpr std::array<Unpacking, 9> kUnpackings = [] {
  std::array<Unpacking, 9> all{};
  for (std::uint32_t bits = 0; bits < all.size(); ++bits) {
    for (std::uint32_t i = 0; i < kRun; ++i) {
      const std::uint32_t byte = i * bits / 8, shift = i * bits % 8;
      all[bits].bytes[i] = byte | (byte + 1) % 16 << 8U;
      all[bits].masks[i] = ((1U << bits) - 1) << shift;
      all[bits].factors[i] = 1 / static_cast<float>(1U << shift);
    }
  }
  return all;
}();

/// The 16 bytes at `codes`, or as many as come before `end`, in each 128 bits.
HWY_INLINE Words load_run(const std::byte* codes, const std::byte* end) {
  const hn::Repartition<std::uint8_t, WordsTag> tag;
  if (HWY_LIKELY(end - codes >= 16)) {
    return hn::BitCast(WordsTag(),
                       hn::LoadDup128(tag, reinterpret_cast<const std::uint8_t*>(codes)));
  }
  std::array<std::uint8_t, 16> last{};
  std::memcpy(last.data(), codes, end - codes);
  return hn::BitCast(WordsTag(), hn::LoadDup128(tag, last.data()));
}

/// The codes of a run from the one at `first`, each still shifted as it is in its byte.
HWY_INLINE Words spread(Words run, const Unpacking& how, std::size_t first) {
  return hn::TableLookupBytes(run, hn::Load(WordsTag(), &how.bytes[first])) &
         hn::Load(WordsTag(), &how.masks[first]);
}

HWY_INLINE Floats to_floats(Words integers) {
  return hn::ConvertTo(FloatsTag(), hn::BitCast(BitsTag(), integers));
}

void decode_affine(Affine format, const std::byte* codes, const float* scales, const float* biases,
                   std::byte* values, std::size_t count) {
  const Unpacking how = kUnpackings[format.bits];
  const std::byte* end = codes + count / 8 * format.bits;
  while (codes != end) {
    const Floats scale = floats(*scales++), bias = floats(*biases++);
    for (std::size_t done = 0; done < format.group; done += kRun, codes += 2 * format.bits) {
      const Words run = load_run(codes, end);
#pragma GCC unroll 4
      for (std::size_t i = 0; i < kRun; i += kLanes, values += sizeof(Floats)) {
        const Floats code = to_floats(spread(run, how, i)) * hn::Load(FloatsTag(), &how.factors[i]);
        store_lanes(FloatsTag(), code * scale + bias, values);
      }
    }
  }
}

void decode_fp4(std::size_t group, const std::byte* codes, const float* scales, std::byte* values,
                std::size_t count) {
  alignas(16) static constexpr std::array<std::uint8_t, 16> kDoubled{0, 1, 2, 3, 4, 6, 8, 12,
                                                                     0, 1, 2, 3, 4, 6, 8, 12};
  const auto doubled = hn::LoadDup128(hn::Repartition<std::uint8_t, WordsTag>(), kDoubled.data());
  const std::byte* end = codes + count / 2;
  while (codes != end) {
    const Floats scale = floats(*scales++);
    for (std::size_t done = 0; done < group; done += kRun, codes += kRun / 2) {
      const Words run = load_run(codes, end);
#pragma GCC unroll 4
      for (std::size_t i = 0; i < kRun; i += kLanes, values += sizeof(Floats)) {
        const Words shifted = spread(run, kUnpackings[4], i);
        const Words code = hn::OddEven(hn::ShiftRight<4>(shifted), shifted);
        const Floats magnitude = to_floats(hn::TableLookupBytes(doubled, code)) * floats(0.5F);
        const Floats value = hn::CopySignToAbs(magnitude, as_floats(hn::ShiftLeft<28>(code)));
        store_lanes(FloatsTag(), value * scale, values);
      }
    }
  }
}

// The encoder has one group in each lane, and follows the reference step for step.

struct Line {
  Floats scale;
  Floats bias;
};

HWY_INLINE Line line_for(const Floats* values, std::size_t group, float top) {
  Floats low = values[0], high = values[0];
  for (std::size_t i = 0; i < group; i += 2) {
    low = hn::Min(low, hn::Min(values[i], values[i + 1]));
    high = hn::Max(high, hn::Max(values[i], values[i + 1]));
  }
  const auto from_low = hn::Abs(low) > hn::Abs(high);
  const Floats anchor = hn::IfThenElse(from_low, low, high);
  const Floats size = hn::Max((high - low) / floats(top), floats(kSmallestStep));
  const Floats step = hn::IfThenElse(from_low, size, hn::Neg(size));
  const Floats steps = nearest(anchor / step);
  const auto unanchored = steps == floats(0);
  return {hn::IfThenElse(unanchored, step, anchor / steps), hn::IfThenZeroElse(unanchored, anchor)};
}

HWY_INLINE void pack_codes(const Floats* values, Affine format, const Line& line, Words* packed) {
  const auto top = static_cast<float>((1 << format.bits) - 1);
  const Floats scale = hn::IfThenElse(line.scale == floats(0), floats(1), line.scale);
  Words pending = words(0);
  int pending_bits = 0;
  for (std::size_t i = 0; i < format.group; i += 2) {
    const Words first = low_byte(clamp((values[i] - line.bias) / scale, 0, top));
    const Words second = low_byte(clamp((values[i + 1] - line.bias) / scale, 0, top));
    const Words pair = (first | hn::ShiftLeftSame(second, format.bits)) & words(0xFFFF);
    pending = pending | hn::ShiftLeftSame(pair, pending_bits);
    pending_bits += 2 * format.bits;
    if (pending_bits >= 32) {
      *packed++ = pending;
      pending_bits -= 32;
      pending = hn::ShiftRightSame(pair, 2 * format.bits - pending_bits);
    }
  }
}

Encoded encode_affine(Affine format, const std::byte* values, std::byte* codes, float* scales,
                      float* biases, std::size_t count) {
  const std::size_t groups = count / format.group, group_bytes = format.group / 8 * format.bits;
  std::array<Floats, kLargestGroup> columns;
  std::array<Words, kLargestGroup / 4> packed;
  bool fits = true;
  for (std::size_t i = 0; i < groups; i += kLanes) {
    const std::size_t rows = std::min(groups - i, kLanes);
    const Floats peak =
        load_columns(values + i * format.group * sizeof(float), format.group, rows, columns.data());
    if (!hn::AllTrue(FloatsTag(), hn::IsFinite(peak))) return Encoded::NotFinite;
    const Line line =
        line_for(columns.data(), format.group, static_cast<float>((1 << format.bits) - 1));
    fits &= hn::AllTrue(FloatsTag(), hn::IsFinite(line.scale));
    store_column(as_words(line.scale), reinterpret_cast<std::byte*>(scales + i), sizeof(float),
                 rows);
    store_column(as_words(line.bias), reinterpret_cast<std::byte*>(biases + i), sizeof(float),
                 rows);
    if (codes == nullptr) continue;
    pack_codes(columns.data(), format, line, packed.data());
    store_columns(packed.data(), group_bytes / 4, codes + i * group_bytes, group_bytes, rows);
  }
  return fits ? Encoded::Done : Encoded::TooLarge;
}

const Kernels* vector_kernels() {
  static constexpr Kernels kKernels{decode_affine, encode_affine, decode_fp4};
  return &kKernels;
}

#else

const Kernels* vector_kernels() { return &reference_kernels(); }

#endif  // LOADSTONE_HAS_VECTORS

}  // namespace
}  // namespace loadstone::kernels::scaled::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace loadstone::kernels::scaled {

HWY_EXPORT(vector_kernels);

const Kernels& kernels() { return *HWY_DYNAMIC_DISPATCH(vector_kernels)(); }

}  // namespace loadstone::kernels::scaled
#endif  // HWY_ONCE
