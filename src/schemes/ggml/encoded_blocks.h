#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/steps/step.h"
#include "kernels/encoded.h"

// Runs ggml's encoders on tensors, each column with its importance.

namespace loadstone::schemes {

/// The F32 `values` in `dtype`: a float, or blocks that have an encoder and divide the rows.
/// `importance` is null, or as in `PlannedTensor`.
engine::StepPtr encoded_step(const engine::StepPtr& values, const engine::StepPtr& importance,
                             DType dtype);

/// Scales the importance of whole blocks of `dtype` so that the greatest of each block is 1, as the
/// encoders want it. A block of zeros becomes ones.
void scale_importance_for(DType dtype, std::span<float> importance);

/// Encodes `count` F32 values, which are whole rows, as blocks. `importance` is that of one row,
/// from `scale_importance_for`.
kernels::Encoded encode_weighted_rows(DType dtype, const std::byte* values, std::int64_t count,
                                      std::span<const float> importance, std::byte* out,
                                      engine::Worker& worker);

}  // namespace loadstone::schemes
