#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

// What C++20 lacks, and compilers spell differently.

namespace loadstone {

/// `count * each + base`, or the largest number if that overflows.
constexpr std::uint64_t saturated(std::uint64_t count, std::uint64_t each, std::uint64_t base = 0) {
  const bool is_small = ((count | each) >> 31U | base >> 63U) == 0;  // It spares the division.
  const bool fits = is_small || each == 0 || count <= (UINT64_MAX - base) / each;
  return fits ? count * each + base : UINT64_MAX;
}

/// Compilers make one instruction of this.
template <std::unsigned_integral Word>
constexpr Word byte_swapped(Word word) {
  if constexpr (sizeof(Word) == 2) {
    return static_cast<Word>(word << 8U | word >> 8U);
  } else if constexpr (sizeof(Word) == 4) {
    return word << 24U | (word & 0xFF00U) << 8U | (word >> 8U & 0xFF00U) | word >> 24U;
  } else {
    return Word{byte_swapped(static_cast<std::uint32_t>(word))} << 32U |
           byte_swapped(static_cast<std::uint32_t>(word >> 32U));
  }
}

}  // namespace loadstone
