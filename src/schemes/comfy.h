#pragma once

#include <optional>

#include "schemes/scaled_weight.h"

namespace loadstone::schemes {

/// Throws for FP8 codes that ComfyUI's marks give another format than scaled FP8.
void refuse_other_comfy_formats(const ScaledWeight& weight);

/// ComfyUI-GGUF reshapes a tensor whose rows do not divide into blocks, and keeps its true shape in
/// the metadata. In this view such tensors are listed and delivered as they are stored.
Checkpoint with_true_shapes_noted(const Checkpoint& checkpoint);
bool has_true_shape(const StepPtr& step);
/// The true shape, if the step is that of such a tensor. Throws if the shape does not fit.
std::optional<Shape> true_shape_of(const StepPtr& step);

}  // namespace loadstone::schemes
