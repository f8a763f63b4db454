#pragma once

#include "models/model.h"

namespace loadstone::ops {

/// Picks the tensors of a model's vision tower and its projector, whether or not it has a `Tower`.
Selector vision_tensors(const models::Model& model);

/// A lazy view of the vision tower as llama.cpp's mmproj. A cast of it leaves in F32 what ggml
/// needs so. The model's family has a tower, and `tensors` are its `vision_tensors`, with no
/// scales. Throws if they do not fit the config, or if llama.cpp would compute something else.
Checkpoint to_mmproj(const models::Model& model, const Checkpoint& tensors);

}  // namespace loadstone::ops
