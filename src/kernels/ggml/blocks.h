#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/cast.h"
#include "loadstone/dtype.h"

// The layout of each of ggml's blocks, told as runs of 16 values. Value `i` of a run has its low
// bits in byte `i` of one field, and its high bits, if any, in byte `i` of another:
//
//   value = scale * (table[code] or code - zero) + offset
//
// Where there is an offset the product is exact, so a fused multiply-add gives the same bits.

namespace loadstone::kernels::ggml {

inline constexpr std::size_t kRunValues = 16;

using Byte = std::uint8_t;
using Table = std::array<std::int8_t, 16>;

struct Run {
  const Byte* low = nullptr;
  int low_shift = 0;
  float scale = 0;
  float offset = 0;
  const Byte* high = nullptr;
  int high_shift = 0;
};

/// How a dtype's codes become numbers.
struct Codes {
  int low_bits = 4;
  int high_bits = 0;
  int zero = 0;
  bool has_offset = false;
  bool high_is_bit_mask = false;  ///< Bit `i` of two bytes, and not a bit of byte `i`.
  bool uses_table = false;
  Table table{};
};

inline constexpr Table kNonLinear{-127, -104, -83, -65, -49, -35, -22, -10,
                                  1,    13,   25,  38,  53,  69,  89,  113};
/// FP4's values, doubled.
inline constexpr Table kFp4{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

[[gnu::always_inline]] inline unsigned word_at(const Byte* bytes) {
  std::uint16_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

/// An F16, by no operation that meets a subnormal F32.
[[gnu::always_inline]] inline float half_at(const Byte* bytes) {
  const unsigned magnitude = word_at(bytes) & 0x7FFFU;
  std::uint32_t bits = (magnitude << 13U) + ((magnitude >= 0x7C00 ? 224U : 112U) << 23U);
  if (magnitude < 0x400)
    bits = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(bits | (word_at(bytes) & 0x8000U) << 16U);
}

[[gnu::always_inline]] inline float times(float scale, int factor) {
  return scale * static_cast<float>(factor);
}

template <DType dtype>
struct Block;

template <>
struct Block<DType::Q4_0> {
  static constexpr std::size_t kValues = 32, kBytes = 18;
  static constexpr Codes kCodes{.zero = 8};
  [[gnu::always_inline]] static Run run(const Byte* block, int r) {
    return {block + 2, 4 * r, half_at(block)};
  }
};

template <>
struct Block<DType::Q4_1> {
  static constexpr std::size_t kValues = 32, kBytes = 20;
  static constexpr Codes kCodes{.has_offset = true};
  [[gnu::always_inline]] static Run run(const Byte* block, int r) {
    return {block + 4, 4 * r, half_at(block), half_at(block + 2)};
  }
};

template <>
struct Block<DType::Q5_0> {
  static constexpr std::size_t kValues = 32, kBytes = 22;
  static constexpr Codes kCodes{.high_bits = 1, .zero = 16, .high_is_bit_mask = true};
  [[gnu::always_inline]] static Run run(const Byte* block, int r) {
    return {block + 6, 4 * r, half_at(block), 0, block + 2 + 2 * r};
  }
};

template <>
struct Block<DType::Q5_1> {
  static constexpr std::size_t kValues = 32, kBytes = 24;
  static constexpr Codes kCodes{.high_bits = 1, .has_offset = true, .high_is_bit_mask = true};
  [[gnu::always_inline]] static Run run(const Byte* block, int r) {
    return {block + 8, 4 * r, half_at(block), half_at(block + 2), block + 4 + 2 * r};
  }
};

template <>
struct Block<DType::Q8_0> {
  static constexpr std::size_t kValues = 32, kBytes = 34;
  static constexpr Codes kCodes{.low_bits = 8};
  [[gnu::always_inline]] static Run run(const Byte* block, int r) {
    return {block + 2 + 16 * r, 0, half_at(block)};
  }
};

template <>
struct Block<DType::IQ4_NL> : Block<DType::Q4_0> {
  static constexpr Codes kCodes{.uses_table = true, .table = kNonLinear};
};

template <>
struct Block<DType::MXFP4> {
  static constexpr std::size_t kValues = 32, kBytes = 17;
  static constexpr Codes kCodes{.uses_table = true, .table = kFp4};
  [[gnu::always_inline]] static Run run(const Byte* block, int r) {
    const std::uint32_t exponent = block[0];  // The scale is half of 2^(exponent - 127).
    const std::uint32_t bits = exponent < 2 ? 0x200000U << exponent : (exponent - 1) << 23U;
    return {block + 1, 4 * r, std::bit_cast<float>(bits)};
  }
};

// In the blocks of 256, a field of 32 bytes serves several pairs of runs, each with its own bits.

/// Where run `r` begins in a field of two bits for each value, and its shift.
constexpr int two_bit_byte(int r) { return r / 8 * 32 + r % 2 * 16; }
constexpr int two_bit_shift(int r) { return r % 8 / 2 * 2; }

template <>
struct Block<DType::Q2_K> {
  static constexpr std::size_t kValues = 256, kBytes = 84;
  static constexpr Codes kCodes{.low_bits = 2, .has_offset = true};
  [[gnu::always_inline]] static Run run(const Byte* block, int r) {
    return {block + 16 + two_bit_byte(r), two_bit_shift(r),
            times(half_at(block + 80), block[r] & 15), -times(half_at(block + 82), block[r] >> 4)};
  }
};

template <>
struct Block<DType::Q3_K> {
  static constexpr std::size_t kValues = 256, kBytes = 110;
  static constexpr Codes kCodes{.low_bits = 2, .high_bits = 1, .zero = 4};
  [[gnu::always_inline]] static Run run(const Byte* block, int r) {
    const Byte* scales = block + 96;
    const int scale = (scales[r % 8] >> r / 8 * 4 & 15) | (scales[8 + r % 4] >> r / 4 * 2 & 3) << 4;
    return {.low = block + 32 + two_bit_byte(r),
            .low_shift = two_bit_shift(r),
            .scale = times(half_at(block + 108), scale - 32),
            .high = block + r % 2 * 16,
            .high_shift = r / 2};
  }
};

template <>
struct Block<DType::Q4_K> {
  static constexpr std::size_t kValues = 256, kBytes = 144;
  static constexpr Codes kCodes{.has_offset = true};
  /// Twelve bytes hold eight scales and eight minimums, of six bits each.
  [[gnu::always_inline]] static Run run(const Byte* block, int r) {
    const Byte* six = block + 4;
    const int j = r / 2;
    const int scale = j < 4 ? six[j] & 63 : (six[j + 4] & 15) | six[j - 4] >> 6 << 4;
    const int minimum = j < 4 ? six[j + 4] & 63 : six[j + 4] >> 4 | six[j] >> 6 << 4;
    return {block + 16 + r / 4 * 32 + r % 2 * 16, j % 2 * 4, times(half_at(block), scale),
            -times(half_at(block + 2), minimum)};
  }
};

template <>
struct Block<DType::Q5_K> {
  static constexpr std::size_t kValues = 256, kBytes = 176;
  static constexpr Codes kCodes{.high_bits = 1, .has_offset = true};
  [[gnu::always_inline]] static Run run(const Byte* block, int r) {
    const Run four = Block<DType::Q4_K>::run(block, r);
    return {four.low + 32, four.low_shift, four.scale, four.offset, block + 16 + r % 2 * 16, r / 2};
  }
};

template <>
struct Block<DType::Q6_K> {
  static constexpr std::size_t kValues = 256, kBytes = 210;
  static constexpr Codes kCodes{.high_bits = 2, .zero = 32};
  [[gnu::always_inline]] static Run run(const Byte* block, int r) {
    return {.low = block + r / 8 * 64 + r % 4 * 16,
            .low_shift = r % 8 / 4 * 4,
            .scale = times(half_at(block + 208), static_cast<std::int8_t>(block[192 + r])),
            .high = block + 128 + two_bit_byte(r),
            .high_shift = two_bit_shift(r)};
  }
};

template <>
struct Block<DType::IQ4_XS> {
  static constexpr std::size_t kValues = 256, kBytes = 136;
  static constexpr Codes kCodes{.uses_table = true, .table = kNonLinear};
  [[gnu::always_inline]] static Run run(const Byte* block, int r) {
    const int j = r / 2;
    const int high = static_cast<int>(word_at(block + 2)) >> 2 * j & 3;
    const int scale = (block[4 + j / 2] >> j % 2 * 4 & 15) | high << 4;
    return {block + 8 + 16 * j, r % 2 * 4, times(half_at(block), scale - 32)};
  }
};

template <template <DType> class Decoder, DType... known>
CastKernel find_among(DType dtype) {
  CastKernel kernel = nullptr;
  ((kernel = dtype == known ? Decoder<known>::decode : kernel), ...);
  return kernel;
}

/// `Decoder<dtype>::decode` if the dtype is one of the above, else null.
template <template <DType> class Decoder>
CastKernel find_for_block(DType dtype) {
  using enum DType;
  return find_among<Decoder, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, IQ4_NL, MXFP4, Q2_K, Q3_K, Q4_K, Q5_K,
                    Q6_K, IQ4_XS>(dtype);
}

}  // namespace loadstone::kernels::ggml
