#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "loadstone/dtype.h"

namespace loadstone::kernels {

/// One axis of a strided copy. Strides are in bytes; they may be negative, and `in_stride` zero.
struct CopyAxis {
  std::int64_t count = 0;
  std::int64_t in_stride = 0;
  std::int64_t out_stride = 0;
};

/// Copies units of `unit_bytes` each over `axes`, given in any order; no axes means one unit.
/// Neither pointer need be aligned, and the two sides do not overlap.
void copy_strided(const std::byte* in, std::byte* out, std::span<const CopyAxis> axes,
                  std::size_t unit_bytes);

/// Whether it is known which of a block's bytes form words.
bool can_swap_bytes(DType dtype);
/// Changes the byte order of whole blocks of such a dtype, in place.
void swap_bytes(std::span<std::byte> blocks, DType dtype);

/// Reverses the bytes of each word, in place. `word_bytes` is 1, 2, 4 or 8.
void swap_bytes(std::span<std::byte> bytes, std::size_t word_bytes);

}  // namespace loadstone::kernels
