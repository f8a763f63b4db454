#pragma once

#include <array>
#include <cstdint>

#include "kernels/ggml/blocks.h"

// The layouts of the blocks in which a run of 16 values may take several codes from one byte. The
// byte is read as a fraction of 256, and each code is one of its digits. Multiplying by a power of
// the base, in eight bits, brings that digit to the front:
//
//   code = (byte * power mod 256) * kBase / 256
//   value = scale * kTable[code]

namespace loadstone::kernels::ggml {

/// Where each value of a run has its code.
struct DigitPlaces {
  std::size_t byte_count = 0;  ///< 2, 4, 8 or 16.
  std::array<Byte, kRunValues> byte{};
  std::array<Byte, kRunValues> power{};
};

struct DigitRun {
  const Byte* bytes;
  const DigitPlaces* places;
  float scale;
};

/// Neighbouring values are in neighbouring bytes. Each pass over the bytes takes the next power.
template <std::size_t passes>
constexpr DigitPlaces across_bytes(const std::array<Byte, passes>& powers) {
  DigitPlaces places{kRunValues / passes};
  for (std::size_t i = 0; i < kRunValues; ++i) {
    places.byte[i] = static_cast<Byte>(i % places.byte_count);
    places.power[i] = powers[i / places.byte_count];
  }
  return places;
}

/// Neighbouring values share a byte, from its lowest bits up.
constexpr DigitPlaces within_bytes(std::size_t bits) {
  DigitPlaces places{kRunValues * bits / 8};
  for (std::size_t i = 0; i < kRunValues; ++i) {
    places.byte[i] = static_cast<Byte>(i * bits / 8);
    places.power[i] = static_cast<Byte>(1U << (8 - bits - i * bits % 8));
  }
  return places;
}

template <>
struct Block<DType::Q1_0> {
  static constexpr std::size_t kValues = 128, kBytes = 18, kBase = 2;
  static constexpr Table kTable{-1, 1};
  static constexpr DigitPlaces kPlaces = within_bytes(1);
  [[gnu::always_inline]] static DigitRun run(const Byte* block, int r) {
    return {block + 2 + 2 * r, &kPlaces, half_at(block)};
  }
};

template <>
struct Block<DType::TQ1_0> {
  static constexpr std::size_t kValues = 256, kBytes = 54, kBase = 3;
  static constexpr Table kTable{-1, 0, 1};
  static constexpr std::array kDigit{across_bytes<1>({1}), across_bytes<1>({3}),
                                     across_bytes<1>({9}), across_bytes<1>({27}),
                                     across_bytes<1>({81})};
  static constexpr DigitPlaces kLastRun = across_bytes<4>({1, 3, 9, 27});
  /// Fields of 32 and of 16 bytes have five digits in a byte, and the last 4 bytes have four.
  [[gnu::always_inline]] static DigitRun run(const Byte* block, int r) {
    const float scale = half_at(block + 52);
    if (r < 10) return {block + r % 2 * 16, &kDigit[r / 2], scale};
    if (r < 15) return {block + 32, &kDigit[r - 10], scale};
    return {block + 48, &kLastRun, scale};
  }
};

template <>
struct Block<DType::NVFP4> {
  static constexpr std::size_t kValues = 64, kBytes = 36, kBase = 16;
  static constexpr Table kTable = kFp4;
  static constexpr DigitPlaces kPlaces = across_bytes<2>({16, 1});
  /// Half of each E4M3. ggml ignores the sign, and reads 0x7F, but not 0xFF, as zero.
  static constexpr auto kScales = [] {
    std::array<float, 256> scales{};
    for (unsigned code = 0; code < scales.size(); ++code) {
      const unsigned exponent = code >> 3U & 15U;
      const unsigned units = exponent == 0 ? code & 7U : (8U | (code & 7U)) << (exponent - 1);
      scales[code] = code == 0x7F ? 0 : static_cast<float>(units) * 0x1p-10F;
    }
    return scales;
  }();
  [[gnu::always_inline]] static DigitRun run(const Byte* block, int r) {
    return {block + 4 + 8 * r, &kPlaces, kScales[block[r]]};
  }
};

}  // namespace loadstone::kernels::ggml
