#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/steps/worker.h"
#include "kernels/encoded.h"
#include "loadstone/dtype.h"

// Runs ggml's encoders on the rows of one matrix, each column with its importance.

namespace loadstone::schemes {

/// Scales the importance of whole blocks of `dtype` so that the greatest of each block is 1, as the
/// encoders want it. A block of zeros becomes ones.
void scale_importance_for(DType dtype, std::span<float> importance);

/// Encodes `count` F32 values, which are whole rows, as blocks. `importance` is that of one row,
/// from `scale_importance_for`.
kernels::Encoded encode_weighted_rows(DType dtype, const std::byte* values, std::int64_t count,
                                      std::span<const float> importance, std::byte* out,
                                      engine::Worker& worker);

}  // namespace loadstone::schemes
