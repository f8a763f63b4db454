// The blocks of 32 values, by ggml's rules. The reference for a search is that search
// itself, with one lane.

#define HWY_COMPILE_ONLY_SCALAR

#include <algorithm>
#include <cmath>

#include "kernels/float_format.h"
#include "kernels/ggml/blocks.h"
#include "kernels/ggml/encode.h"
#include "kernels/ggml/searches-inl.h"

namespace loadstone::kernels::ggml {
namespace {

using Values = std::array<float, 32>;

/// Fills a block from its start.
struct Writer {
  std::byte* next;
  bool overflowed = false;

  void put(std::uint64_t bits, std::size_t size) {
    std::memcpy(next, &bits, size);
    next += size;
  }

  void put_half(float value) {
    overflowed |= std::isinf(value);
    put(encode_float<kF16>(decode_float<kF32>(std::bit_cast<std::uint32_t>(value)), overflowed), 2);
  }
};

/// The first of the largest magnitude, or +0.
float extreme_of(const Values& values) {
  float extreme = 0;
  for (const float value : values) extreme = std::abs(value) > std::abs(extreme) ? value : extreme;
  return extreme;
}

float inverse_of(float scale) { return scale == 0 ? 0 : 1 / scale; }

/// Truncates. Where a scale is so small that its inverse is Inf, ggml on x86 gives 0.
int code_at(float position) { return std::isfinite(position) ? static_cast<int>(position) : 0; }

/// Writes the codes of `(value - base) / scale + zero`: any fifth bits, then the nibbles.
void put_codes(const Values& values, float base, float scale, int zero, int bits, Writer& out) {
  std::array<unsigned, 32> codes{};
  std::uint32_t fifth_bits = 0;
  for (std::size_t i = 0; i < codes.size(); ++i) {
    const float position = (values[i] - base) * inverse_of(scale);
    codes[i] = std::min(code_at(position + (static_cast<float>(zero) + 0.5F)), (1 << bits) - 1);
    fifth_bits |= codes[i] >> 4U << i;
  }
  if (bits == 5) out.put(fifth_bits, 4);
  for (std::size_t i = 0; i < 16; ++i) out.put((codes[i] & 15U) | codes[i + 16] << 4U, 1);
}

template <int bits>
void encode_centred(const Values& values, Writer& out) {
  constexpr int kZero = 1 << (bits - 1);
  const float scale = extreme_of(values) / -kZero;
  out.put_half(scale);
  put_codes(values, 0, scale, kZero, bits, out);
}

template <int bits>
void encode_with_minimum(const Values& values, Writer& out) {
  const float low = std::ranges::min(values);
  const float scale = (std::ranges::max(values) - low) / ((1 << bits) - 1);
  out.put_half(scale);
  out.put_half(low);
  put_codes(values, low, scale, 0, bits, out);
}

void encode_q8_0(const Values& values, Writer& out) {
  const float scale = std::abs(extreme_of(values)) / 127;
  out.put_half(scale);
  for (const float value : values) out.put(code_at(std::round(value * inverse_of(scale))), 1);
}

template <DType dtype>
struct ReferenceRule {
  static Encoded encode(const std::byte* in, const float* /*importance*/, std::byte* out,
                        std::size_t count) {
    constexpr Codes kCodes = Block<dtype>::kCodes;
    constexpr int kBits = kCodes.low_bits + kCodes.high_bits;
    Writer writer{out};
    Values values{};
    for (std::size_t i = 0; i < count; i += values.size()) {
      std::memcpy(values.data(), in + i * sizeof(float), sizeof values);
      for (const float value : values) {
        if (!std::isfinite(value)) return Encoded::NotFinite;
      }
      (kBits == 8          ? encode_q8_0
       : kCodes.has_offset ? encode_with_minimum<kBits>
                           : encode_centred<kBits>)(values, writer);
    }
    return writer.overflowed ? Encoded::TooLarge : Encoded::Done;
  }
};

}  // namespace

Encoder find_reference_encoder(DType dtype) {
  return HWY_NAMESPACE::find_among_encoders<ReferenceRule>(dtype);
}

}  // namespace loadstone::kernels::ggml
