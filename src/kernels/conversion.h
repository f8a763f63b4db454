#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "kernels/float_format.h"
#include "kernels/ggml/blocks.h"
#include "kernels/portable.h"

// The conversions that a device does itself, so that only stored bytes cross its link. Each thread
// converts one run of 16 values. The results are the host's, but for the payload of a NaN that a
// product or a sum gives.

namespace loadstone::kernels {

using ggml::Byte;
using ggml::kRunValues;

/// Stored values are decoded to F32, multiplied by their scales if they have any, and rounded.
struct Conversion {
  DType from{};
  DType to{};
  std::uint32_t count = 0;  ///< Of values, which fill whole runs and whole blocks of `from`.
  const Byte* in = nullptr;
  Byte* out = nullptr;
  const float* scales = nullptr;
  std::uint32_t scale_group = 0;  ///< Each scale serves this many values, which are whole runs.
};

template <const FloatFormat& format>
constexpr std::array<std::uint32_t, 256> f32_of_each_code() {
  std::array<std::uint32_t, 256> table{};
  bool overflowed = false;
  for (std::size_t code = 0; code < table.size(); ++code) {
    const Number number = decode_float<format>(code);
    table[code] = static_cast<std::uint32_t>(encode_float<kF32>(number, overflowed));
  }
  return table;
}

LOADSTONE_PORTABLE_TABLE std::array kE4M3Values = f32_of_each_code<kE4M3>();
LOADSTONE_PORTABLE_TABLE std::array kE5M2Values = f32_of_each_code<kE5M2>();

inline constexpr std::uint32_t kF32Infinity = 0x7F80'0000;
inline constexpr std::uint32_t kF32Quiet = 0x40'0000;

LOADSTONE_PORTABLE std::uint32_t magnitude_of(std::uint32_t f32) { return f32 & 0x7FFF'FFFFU; }
LOADSTONE_PORTABLE bool is_nan(std::uint32_t f32) { return magnitude_of(f32) > kF32Infinity; }

/// Rounds to the nearest, and ties to even.
LOADSTONE_PORTABLE std::uint32_t without_low_bits(std::uint32_t value, unsigned count) {
  return (value + (1U << (count - 1)) - 1 + (value >> count & 1U)) >> count;
}

LOADSTONE_PORTABLE std::uint32_t to_bf16(std::uint32_t f32, bool& overflowed) {
  if (is_nan(f32)) return (f32 | kF32Quiet) >> 16U;
  const std::uint32_t code = without_low_bits(f32, 16);
  overflowed |= magnitude_of(f32) != kF32Infinity && magnitude_of(code << 16U) == kF32Infinity;
  return code;
}

LOADSTONE_PORTABLE std::uint32_t to_f16(std::uint32_t f32, bool& overflowed) {
  constexpr std::uint32_t kInfinity = 0x7C00;
  constexpr std::uint32_t kBiasGap = 127 - 15;
  const std::uint32_t sign = f32 >> 16U & 0x8000U;
  const std::uint32_t magnitude = magnitude_of(f32);
  if (is_nan(f32)) return sign | kInfinity | ((f32 | kF32Quiet) >> 13U & 0x3FFU);
  if (const std::uint32_t exponent = magnitude >> 23U; exponent <= kBiasGap) {
    const std::uint32_t dropped = 14 + kBiasGap - exponent;  // The result is subnormal or zero.
    return sign | (dropped > 24 ? 0 : without_low_bits((f32 & 0x7F'FFFFU) | 0x80'0000U, dropped));
  }
  const std::uint32_t code = without_low_bits(magnitude - (kBiasGap << 23U), 13);
  if (code < kInfinity) return sign | code;
  overflowed |= magnitude != kF32Infinity;
  return sign | kInfinity;
}

using RunBits = std::array<std::uint32_t, kRunValues>;

/// The F32 bits of a run, which is counted from `in`. False if the dtype is not decoded here.
LOADSTONE_PORTABLE bool decode_run(DType dtype, const Byte* in, std::uint32_t run, RunBits& bits) {
  const auto fill = [&](auto bits_at) {
    for (std::size_t i = 0; i < kRunValues; ++i) bits[i] = bits_at(run * kRunValues + i);
    return true;
  };
  switch (dtype) {
    case DType::BF16:
      return fill([&](std::size_t i) { return ggml::word_at(in + 2 * i) << 16U; });
    case DType::F16:
      return fill([&](std::size_t i) {
        const auto f32 = std::bit_cast<std::uint32_t>(ggml::half_at(in + 2 * i));
        return is_nan(f32) ? f32 | kF32Quiet : f32;
      });
    case DType::F8_E4M3:
      return fill([&](std::size_t i) { return kE4M3Values[in[i]]; });
    case DType::F8_E5M2:
      return fill([&](std::size_t i) { return kE5M2Values[in[i]]; });
    default:
      return ggml::visit_block_dtype(dtype, [&](auto known) {
        using Block = ggml::Block<decltype(known)::value>;
        constexpr std::uint32_t kRuns = Block::kValues / kRunValues;
        constexpr ggml::Codes kCodes = Block::kCodes;
        const ggml::Run stored =
            Block::run(in + run / kRuns * Block::kBytes, static_cast<int>(run % kRuns));
        for (std::size_t i = 0; i < kRunValues; ++i) {
          bits[i] = std::bit_cast<std::uint32_t>(ggml::value_of(kCodes, stored, i));
        }
      });
  }
}

/// Whether a `Conversion` may have these dtypes.
inline bool converts_on_device(DType from, DType to) {
  const std::array<Byte, 256> block{};
  RunBits bits{};
  return (to == DType::F32 || to == DType::F16 || to == DType::BF16) &&
         decode_run(from, block.data(), 0, bits);
}

/// Turns a decoded run into the bytes of `conversion.to`, at the start of `bits`. Returns whether a
/// finite value became infinite.
LOADSTONE_PORTABLE bool finish_run(const Conversion& conversion, float scale, RunBits& bits) {
  if (conversion.scales != nullptr) {
    for (std::uint32_t& each : bits) {
      each = std::bit_cast<std::uint32_t>(std::bit_cast<float>(each) * scale);
    }
  }
  bool overflowed = false;
  const auto narrow = [&](auto round) {
    for (std::size_t i = 0; i < kRunValues / 2; ++i) {
      bits[i] = round(bits[2 * i]) | round(bits[2 * i + 1]) << 16U;
    }
  };
  if (conversion.to == DType::F16) narrow([&](auto f32) { return to_f16(f32, overflowed); });
  if (conversion.to == DType::BF16) narrow([&](auto f32) { return to_bf16(f32, overflowed); });
  return overflowed;
}

}  // namespace loadstone::kernels
