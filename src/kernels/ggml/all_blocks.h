#pragma once

#include <bit>

#include "kernels/ggml/blocks.h"
#include "kernels/ggml/codebook_blocks.h"
#include "kernels/ggml/digit_blocks.h"

// Every layout, for the decoders. The three here have the runs of blocks.h, and no encoder.

namespace loadstone::kernels::ggml {

/// The second F16 is a sum of the values, which only products need.
template <>
struct Block<DType::Q8_1> {
  static constexpr std::size_t kValues = 32, kBytes = 36;
  static constexpr Codes kCodes{.low_bits = 8};
  [[gnu::always_inline]] static Run run(const Byte* block, int r) {
    return {block + 4 + 16 * r, 0, half_at(block)};
  }
};

/// The scale is an F32. After the codes come their sums, which only products need.
template <>
struct Block<DType::Q8_K> {
  static constexpr std::size_t kValues = 256, kBytes = 292;
  static constexpr Codes kCodes{.low_bits = 8};
  [[gnu::always_inline]] static Run run(const Byte* block, int r) {
    return {block + 4 + 16 * r, 0, std::bit_cast<float>(double_word_at(block))};
  }
};

template <>
struct Block<DType::TQ2_0> {
  static constexpr std::size_t kValues = 256, kBytes = 66;
  static constexpr Codes kCodes{.low_bits = 2, .zero = 1};
  [[gnu::always_inline]] static Run run(const Byte* block, int r) {
    return {block + two_bit_byte(r), two_bit_shift(r), half_at(block + 64)};
  }
};

/// `Decoder<dtype>::decode` if the dtype is one of ggml's blocks, else null.
template <template <DType> class Decoder>
CastKernel find_for_any_block(DType dtype) {
  using enum DType;
  if (const CastKernel kernel = find_for_block<Decoder>(dtype)) return kernel;
  return find_among<Decoder, Q8_1, Q8_K, TQ2_0, Q1_0, TQ1_0, NVFP4, IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS,
                    IQ2_S, IQ3_XXS, IQ3_S>(dtype);
}

}  // namespace loadstone::kernels::ggml
