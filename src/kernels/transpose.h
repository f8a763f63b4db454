#pragma once

#include <cstddef>
#include <cstdint>

namespace loadstone::kernels {

/// A matrix of `rows` by `columns` units, to be written as `columns` by `rows`. The units of a row
/// are adjacent on both sides; the strides, in bytes, lead from one row to the next.
struct Transposition {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t in_stride = 0;
  std::int64_t out_stride = 0;
};

/// The side of the smallest square that `transpose` takes: one 16-byte vector of units.
template <class Unit>
inline constexpr std::int64_t kTransposeSide = 16 / sizeof(Unit);

/// `Unit` is an unsigned integer of 1, 2, 4 or 8 bytes, and both sides of the matrix are at least
/// `kTransposeSide<Unit>`. Neither pointer need be aligned.
template <class Unit>
void transpose(const std::byte* in, std::byte* out, const Transposition& matrix);

}  // namespace loadstone::kernels
