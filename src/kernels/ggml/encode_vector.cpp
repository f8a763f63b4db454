#include "kernels/ggml/encode.h"
#include "kernels/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ggml/encode_vector.cpp"
#include <hwy/foreach_target.h>  // Includes this file once for each target; it must come first.
#include <hwy/highway.h>

#include "kernels/ggml/searches-inl.h"

HWY_BEFORE_NAMESPACE();
namespace loadstone::kernels::ggml::HWY_NAMESPACE {
namespace {

#if LOADSTONE_HAS_VECTORS

constexpr std::size_t kValues = 32;
using Quads = std::array<Words, kValues / 4>;

/// Rounds half away from zero.
struct ByteRule {
  Floats inverse;

  HWY_INLINE Floats code(Floats value) const {
    const Floats position = value * inverse;
    return hn::Trunc(position + hn::CopySignToAbs(floats(0x1.FFFFFEp-2F), position));
  }
};

/// Adds `bias`, which includes a half, and truncates.
template <int bits, bool has_base>
struct NibbleRule {
  Floats base;
  Floats inverse;
  Floats bias;

  HWY_INLINE Floats code(Floats value) const {
    const Floats position = (has_base ? value - base : value) * inverse + bias;
    return hn::Min(hn::Trunc(position), floats((1 << bits) - 1));
  }
};

/// Writes the codes of `(value - base) / scale + zero`: any fifth bits, then the nibbles.
template <int bits, int zero>
HWY_INLINE void put_codes(const Floats* values, Floats base, Floats scale, std::size_t at,
                          const Destination& to) {
  const Floats inverse = hn::IfThenZeroElse(scale == floats(0), floats(1) / scale);
  const auto usable = hn::IsFinite(inverse);  // Else every code is 0, as in the reference.
  const NibbleRule<bits, zero == 0> rule{base, hn::IfThenElseZero(usable, inverse),
                                         hn::IfThenElseZero(usable, floats(zero + 0.5F))};
  Quads quads;
  to_quads(rule, values, kValues, quads.data());
  put_32_codes<bits>(quads.data(), at, to);
}

template <int bits>
HWY_INLINE Floats encode_centred(const Blocks& blocks, const Destination& to) {
  const auto& [values, importance, peak] = blocks;
  constexpr int kZero = 1 << (bits - 1);
  Floats extreme = peak;  // The first of that magnitude, or +0.
#pragma GCC unroll 4
  for (std::size_t i = kValues; i != 0; --i) {
    extreme = hn::IfThenElse(hn::Abs(values[i - 1]) == peak, values[i - 1], extreme);
  }
  const Floats scale = hn::IfThenElseZero(peak > floats(0), extreme) * floats(-1.0F / kZero);
  to.put_half(0, scale);
  put_codes<bits, kZero>(values, floats(0), scale, 2, to);
  return hn::Abs(scale);
}

template <int bits>
HWY_INLINE Floats encode_with_minimum(const Blocks& blocks, const Destination& to) {
  const Floats* values = blocks.values;
  Floats low = values[0], high = values[0];
  for (std::size_t i = 1; i < kValues; ++i) {
    low = hn::IfThenElse(values[i] < low, values[i], low);  // Of two zeros, the first is stored.
    high = hn::Max(high, values[i]);
  }
  const Floats scale = hn::Abs(high - low) / floats((1 << bits) - 1);
  const Words head = half_bits(scale) | hn::ShiftLeft<16>(half_bits(low));
  to.put(0, &head, 1);
  put_codes<bits, 0>(values, low, scale, 4, to);
  return hn::Max(scale, hn::Abs(low));
}

HWY_INLINE Floats encode_q8_0(const Blocks& blocks, const Destination& to) {
  const auto& [values, importance, peak] = blocks;
  const Floats scale = peak / floats(127);
  const Floats inverse = floats(1) / scale;
  Quads quads;
  to_quads(ByteRule{hn::IfThenElseZero(hn::IsFinite(inverse), inverse)}, values, kValues,
           quads.data(), 128);
  for (Words& quad : quads) quad = signed_bytes(quad);
  to.put_half(0, scale);
  to.put(2, quads.data(), quads.size());
  return scale;
}

template <DType dtype>
struct PlainRule {
  static Encoded encode(const std::byte* in, const float* /*importance*/, std::byte* out,
                        std::size_t count) {
    constexpr Codes kCodes = Block<dtype>::kCodes;
    constexpr int kBits = kCodes.low_bits + kCodes.high_bits;
    if constexpr (kBits == 8) {
      return encode_blocks<dtype, kValues, encode_q8_0>(in, nullptr, out, count);
    } else if constexpr (kCodes.has_offset) {
      return encode_blocks<dtype, kValues, encode_with_minimum<kBits>>(in, nullptr, out, count);
    } else {
      return encode_blocks<dtype, kValues, encode_centred<kBits>>(in, nullptr, out, count);
    }
  }
};

Encoder find_vector_encoder(DType dtype) { return find_among_encoders<PlainRule>(dtype); }

#else

Encoder find_vector_encoder(DType dtype) { return find_reference_encoder(dtype); }

#endif  // LOADSTONE_HAS_VECTORS

}  // namespace
}  // namespace loadstone::kernels::ggml::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace loadstone::kernels::ggml {

HWY_EXPORT(find_vector_encoder);

Encoder find_encoder(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_vector_encoder)(dtype); }

}  // namespace loadstone::kernels::ggml
#endif  // HWY_ONCE
