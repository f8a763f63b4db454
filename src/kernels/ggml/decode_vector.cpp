#include "kernels/ggml/all_blocks.h"
#include "kernels/ggml/decode.h"
#include "kernels/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ggml/decode_vector.cpp"
#include <hwy/foreach_target.h>  // Includes this file once for each target; it must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace loadstone::kernels::ggml::HWY_NAMESPACE {
namespace {

#if LOADSTONE_HAS_VECTORS

namespace hn = hwy::HWY_NAMESPACE;

using RunTag = hn::FixedTag<Byte, kRunValues>;
using RunBytes = hn::Vec<RunTag>;

HWY_INLINE RunBytes field(const Byte* bytes, int shift, int bits) {
  const hn::Repartition<std::uint16_t, RunTag> words;  // What crosses a byte is masked away.
  const auto shifted = hn::ShiftRightSame(hn::BitCast(words, hn::LoadU(RunTag(), bytes)), shift);
  return hn::And(hn::BitCast(RunTag(), shifted),
                 hn::Set(RunTag(), static_cast<Byte>((1 << bits) - 1)));
}

/// 1 in byte `i` if bit `i` of the two bytes is set, else 0.
HWY_INLINE RunBytes spread_bits(const Byte* bytes) {
  return hn::IfThenElseZero(hn::LoadMaskBits(RunTag(), bytes), hn::Set(RunTag(), 1));
}

HWY_INLINE RunBytes look_up(const Table& table, RunBytes codes) {
  return hn::TableLookupBytes(hn::LoadU(RunTag(), reinterpret_cast<const Byte*>(table.data())),
                              codes);
}

/// The run's signed integers.
template <class Format>
HWY_INLINE RunBytes integers_of(const Run& run) {
  constexpr Codes kCodes = Format::kCodes;
  const RunTag tag;
  RunBytes codes = field(run.low, run.low_shift, kCodes.low_bits);
  if constexpr (kCodes.high_bits != 0) {
    const hn::Repartition<std::uint16_t, RunTag> words;
    const RunBytes high = kCodes.high_is_bit_mask
                              ? spread_bits(run.high)
                              : field(run.high, run.high_shift, kCodes.high_bits);
    codes =
        hn::Or(codes, hn::BitCast(tag, hn::ShiftLeft<kCodes.low_bits>(hn::BitCast(words, high))));
  }
  if constexpr (kCodes.uses_table) return look_up(Format::kCodes.table, codes);
  return hn::Sub(codes, hn::Set(tag, static_cast<Byte>(kCodes.zero)));
}

template <class Format>
HWY_INLINE RunBytes integers_of(const CodebookRun& run) {
  const RunTag tag;
  const hn::Repartition<std::uint64_t, RunTag> halves;
  const auto& points = kPointBytes<Format::kGrid>;
  std::uint64_t first = points[run.points[0]];
  std::uint64_t second = points[run.points[1]];
  if constexpr (Format::kGrid.kWidth == 4) {
    first |= second << 32U;
    second = points[run.points[2]] | std::uint64_t{points[run.points[3]]} << 32U;
  }
  const RunBytes coordinates =
      hn::BitCast(tag, hn::InterleaveLower(hn::Set(halves, first), hn::Set(halves, second)));
  const std::uint64_t bits = run.negative;  // Highway may read eight bytes of a mask.
  const auto negative = hn::LoadMaskBits(tag, reinterpret_cast<const Byte*>(&bits));
  if constexpr (Format::kAddsSign) {
    return hn::Add(hn::ShiftLeft<3>(coordinates),
                   hn::Or(hn::VecFromMask(tag, negative), hn::Set(tag, 1)));
  }
  return hn::IfThenElse(negative, hn::Sub(hn::Zero(tag), coordinates), coordinates);
}

/// A vector that begins with `count` bytes, without reading past them.
HWY_INLINE RunBytes first_bytes(const Byte* bytes, std::size_t count) {
  if (count == kRunValues) return hn::LoadU(RunTag(), bytes);
  std::uint64_t some = 0;
  std::memcpy(&some, bytes, count);
  return hn::BitCast(RunTag(), hn::Set(hn::Repartition<std::uint64_t, RunTag>(), some));
}

/// There is no product of bytes, so the even and the odd ones each go to the top of a word.
template <class Format>
HWY_INLINE RunBytes integers_of(const DigitRun& run) {
  const RunTag tag;
  const hn::Repartition<std::uint16_t, RunTag> words;
  const DigitPlaces& places = *run.places;
  const auto bytes =
      hn::BitCast(words, hn::TableLookupBytes(first_bytes(run.bytes, places.byte_count),
                                              hn::LoadU(tag, places.byte.data())));
  const auto powers = hn::BitCast(words, hn::LoadU(tag, places.power.data()));
  const auto even = hn::Mul(hn::ShiftLeft<8>(bytes), powers);
  const auto odd = hn::Mul(hn::And(bytes, hn::Set(words, 0xFF00)), hn::ShiftRight<8>(powers));
  const auto base = hn::Set(words, Format::kBase);
  const auto codes = hn::Or(hn::MulHigh(even, base), hn::ShiftLeft<8>(hn::MulHigh(odd, base)));
  return look_up(Format::kTable, hn::BitCast(tag, codes));
}

template <class Format>
concept HasOffset = Format::kCodes.has_offset;

template <class Format, class AnyRun>
HWY_INLINE void decode_run(const AnyRun& run, std::byte* out) {
  const hn::CappedTag<float, kRunValues> floats;
  const hn::RebindToSigned<decltype(floats)> integers;
  const hn::Rebind<std::int8_t, decltype(floats)> narrow;
  const hn::Repartition<Byte, decltype(floats)> bytes;  // Which need no alignment.
  alignas(kRunValues) std::array<Byte, kRunValues> codes;
  hn::Store(integers_of<Format>(run), RunTag(), codes.data());
  for (std::size_t i = 0; i < kRunValues; i += hn::MaxLanes(floats)) {
    const auto some = hn::LoadU(narrow, reinterpret_cast<const std::int8_t*>(codes.data()) + i);
    auto values =
        hn::Mul(hn::ConvertTo(floats, hn::PromoteTo(integers, some)), hn::Set(floats, run.scale));
    if constexpr (HasOffset<Format>) values = hn::Add(values, hn::Set(floats, run.offset));
    hn::StoreU(hn::BitCast(bytes, values), bytes, reinterpret_cast<Byte*>(out) + i * sizeof(float));
  }
}

template <DType dtype>
struct Vectorized {
  static bool decode(const std::byte* HWY_RESTRICT in, std::byte* HWY_RESTRICT out,
                     std::size_t count) {
    using Format = Block<dtype>;
    for (; count != 0; count -= Format::kValues, in += Format::kBytes) {
#pragma GCC unroll 16
      for (int r = 0; r < static_cast<int>(Format::kValues / kRunValues); ++r) {
        decode_run<Format>(Format::run(reinterpret_cast<const Byte*>(in), r), out);
        out += kRunValues * sizeof(float);
      }
    }
    return false;
  }
};

CastKernel find_vector_decoder(DType dtype) { return find_for_any_block<Vectorized>(dtype); }

#else

CastKernel find_vector_decoder(DType dtype) { return find_reference_decoder(dtype); }

#endif  // LOADSTONE_HAS_VECTORS

}  // namespace
}  // namespace loadstone::kernels::ggml::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace loadstone::kernels::ggml {

HWY_EXPORT(find_vector_decoder);

CastKernel find_decoder(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_vector_decoder)(dtype); }

}  // namespace loadstone::kernels::ggml
#endif  // HWY_ONCE
