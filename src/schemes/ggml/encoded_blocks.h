#pragma once

#include "engine/steps/step.h"
#include "schemes/encoder.h"

namespace loadstone::schemes {

/// The matrix's `values` in its `dtype`: a float, or blocks that have an encoder and divide the
/// rows.
engine::StepPtr encoded_step(const PlannedTensor& matrix);

}  // namespace loadstone::schemes
