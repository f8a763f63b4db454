#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <span>

#include "kernels/codes/codes.h"
#include "kernels/scaled/scaled.h"

namespace loadstone::kernels::scaled {
namespace {

void store(float value, std::byte* values, std::size_t i) {
  std::memcpy(values + i * sizeof value, &value, sizeof value);
}

unsigned code_at(const std::byte* codes, std::size_t i, int bits) {
  const std::size_t first = i * bits;
  unsigned window = std::to_integer<unsigned>(codes[first / 8]);
  if (first % 8 + bits > 8) window |= std::to_integer<unsigned>(codes[first / 8 + 1]) << 8U;
  return window >> first % 8 & ((1U << bits) - 1);
}

void decode_affine(Affine format, const std::byte* codes, const float* scales, const float* biases,
                   std::byte* values, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    const auto code = static_cast<float>(code_at(codes, i, format.bits));
    store(code * scales[i / format.group] + biases[i / format.group], values, i);
  }
}

struct Line {
  float scale;
  float bias;
};

/// Code 0 is the end of the range that is further from zero, and some code is zero itself.
Line line_for(std::span<const float> group, float top) {
  const auto [low, high] = std::ranges::minmax(group);
  const bool from_low = std::abs(low) > std::abs(high);
  const float anchor = from_low ? low : high;
  const float size = std::max((high - low) / top, kSmallestStep);
  const float step = from_low ? size : -size;
  const float steps = std::nearbyint(anchor / step);
  return steps == 0 ? Line{step, 0} : Line{anchor / steps, anchor};
}

void put_codes(std::span<const float> group, Line line, int bits, std::byte* codes) {
  const auto top = static_cast<float>((1 << bits) - 1);
  unsigned pending = 0;
  int pending_bits = 0;
  for (const float value : group) {
    // A scale is 0 only if the values are equal and huge.
    const float position = line.scale == 0 ? 0 : (value - line.bias) / line.scale;
    pending |= static_cast<unsigned>(std::clamp(std::nearbyint(position), 0.0F, top))
               << pending_bits;
    for (pending_bits += bits; pending_bits >= 8; pending_bits -= 8, pending >>= 8U) {
      *codes++ = static_cast<std::byte>(pending);
    }
  }
}

Encoded encode_affine(Affine format, const std::byte* values, std::byte* codes, float* scales,
                      float* biases, std::size_t count) {
  std::array<float, kLargestGroup> buffer{};
  const std::span group(buffer.data(), format.group);
  bool fits = true;
  for (std::size_t i = 0; i < count; i += format.group) {
    std::memcpy(group.data(), values + i * sizeof(float), group.size_bytes());
    for (const float value : group) {
      if (!std::isfinite(value)) return Encoded::NotFinite;
    }
    const Line line = line_for(group, static_cast<float>((1 << format.bits) - 1));
    *scales++ = line.scale;
    *biases++ = line.bias;
    fits &= std::isfinite(line.scale);
    if (codes != nullptr) put_codes(group, line, format.bits, codes + i / 8 * format.bits);
  }
  return fits ? Encoded::Done : Encoded::TooLarge;
}

void decode_fp4(std::size_t group, const std::byte* codes, const float* scales, std::byte* values,
                std::size_t count) {
  for (std::size_t i = 0; i < count; ++i)
    store(codes::kFp4[code_at(codes, i, 4)] * scales[i / group], values, i);
}

}  // namespace

const Kernels& reference_kernels() {
  static constexpr Kernels kKernels{decode_affine, encode_affine, decode_fp4};
  return kKernels;
}

}  // namespace loadstone::kernels::scaled
