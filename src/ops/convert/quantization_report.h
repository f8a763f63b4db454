#pragma once

#include <span>

#include "loadstone/convert.h"
#include "schemes/encoder.h"

namespace loadstone::ops {

/// `view` is what is written, and `plan` that of its matrices, which may have been renamed since.
/// Unless it is a dry run, this reads a sample of the rows.
QuantizationReport report_quantization(const Checkpoint& view,
                                       std::span<const schemes::PlannedTensor> plan,
                                       const ConvertOptions& options);

/// A sentence on the weights whose codes were moved into another layout, or empty if there are
/// none.
std::string note_of_repacking(const Checkpoint& view);

}  // namespace loadstone::ops
