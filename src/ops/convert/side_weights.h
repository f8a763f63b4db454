#pragma once

#include <map>

#include "io/path.h"
#include "loadstone/convert.h"
#include "ops/job_warnings.h"

// The files of weights in a model's side folders, such as `2_Dense/model.safetensors` of
// sentence-transformers. A selector sees their tensors as `2_Dense.linear.weight`.

namespace loadstone::ops {

/// By their paths within the model folder.
using SideWeights = std::map<Path, Checkpoint>;

SideWeights open_side_weights(const Checkpoint& view, const ConvertOptions& options);

/// The view, which now casts those files when it is saved. Each keeps its name and its format.
Checkpoint with_side_weights_cast(const Checkpoint& view, const SideWeights& files, DType dtype,
                                  const Selector& keep, const ConvertOptions& options,
                                  JobWarnings& warnings);

bool picks_side_weight(const Selector& which, const SideWeights& files);

}  // namespace loadstone::ops
