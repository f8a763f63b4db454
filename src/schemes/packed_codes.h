#pragma once

#include <cstdint>

#include "kernels/codes/codes.h"
#include "schemes/scheme.h"

// Steps that unpack codes into F32 numbers, and serve any box. Each row of `words` holds `length`
// codes, and may end in padding. Its elements are of 1, 2 or 4 bytes, whatever their dtype.

namespace loadstone::schemes {

inline constexpr std::int64_t kWordBits = 32;

/// How many 32-bit words hold so many codes.
inline std::int64_t words_for_codes(std::int64_t count, int bits) {
  return (count / kWordBits * bits) + (count % kWordBits * bits + kWordBits - 1) / kWordBits;
}
/// The fewest codes that fill whole 32-bit words.
std::int64_t codes_in_whole_words(int bits);

/// Unsigned codes of 1 to 8 bits in a little-endian stream of bits, each less `offset`.
StepPtr integer_codes_step(const StepPtr& words, int bits, std::int64_t length, int offset = 0);
/// FP4 codes, with the low nibble first.
StepPtr fp4_codes_step(const StepPtr& words, std::int64_t length);
/// Codes of 4 bits, each an index into `codebook`, which has 16 F32 values.
StepPtr codebook_codes_step(const StepPtr& words, std::int64_t length, const StepPtr& codebook,
                            kernels::codes::FirstNibble first);

}  // namespace loadstone::schemes
