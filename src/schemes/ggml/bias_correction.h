#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/steps/worker.h"
#include "kernels/encoded.h"
#include "loadstone/dtype.h"

// A matrix's inputs do not average to zero, so a row's rounding errors add a constant to its
// output: their dot product with the mean input. Bias correction takes most of that constant away.
// It encodes a row's early blocks, measures their bias, and moves the weights of the late blocks
// against it before it encodes those. This is one step of GPTQ, for inputs that are taken to be
// uncorrelated.
// The columns keep their whole importance, since some tokens are far from the mean.

namespace loadstone::schemes {

/// Each has a number for each column of one matrix.
struct BiasCorrection {
  std::span<float> means;  ///< Of the inputs, in any unit.
  /// How far a weight moves for each unit of bias. A block is late if one of its shifts is not 0.
  std::span<float> shifts;
};

/// Chooses the late blocks of `dtype`, from the inputs' mean `squares` and from their means, which
/// `correction` has at the start. Where there is little to gain, no block is late.
void plan_bias_correction(DType dtype, std::span<const float> squares,
                          const BiasCorrection& correction);

/// As `encode_weighted_rows`, with a planned correction.
kernels::Encoded encode_corrected_rows(DType dtype, const std::byte* values, std::int64_t count,
                                       std::span<const float> importance,
                                       const BiasCorrection& correction, std::byte* out,
                                       engine::Worker& worker);

}  // namespace loadstone::schemes
