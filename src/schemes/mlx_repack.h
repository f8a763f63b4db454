#pragma once

#include <cstdint>
#include <string>

#include "schemes/scheme.h"

// Those of ggml's blocks that MLX can hold with the same values.

namespace loadstone::schemes {

inline constexpr std::int64_t kRepackedGroup = 32;

/// The bits of the affine weights that hold this dtype's values, or 0 if none do.
int affine_bits_of(DType dtype);
/// The `ScaledWeight` of blocks in such a dtype, or in MXFP4, which gets MLX's mode of that name.
StepPtr mlx_weight_of_blocks(const StepPtr& blocks, std::string name);

}  // namespace loadstone::schemes
