#pragma once

#include "engine/steps/step.h"
#include "loadstone/quantization.h"

// Steps that quantise F32 values, whose rows are whole blocks or groups. NaN and Inf are errors.

namespace loadstone::engine {

StepPtr encode_blocks_step(const StepPtr& values, DType dtype);

struct AffineSteps {
  StepPtr words;
  StepPtr scales;
  StepPtr biases;
};

/// Each of the three reads the values for itself, so none waits for another or is held in memory.
AffineSteps encode_affine_steps(const StepPtr& values, const Scaling& layout, DType scale_dtype);

}  // namespace loadstone::engine
