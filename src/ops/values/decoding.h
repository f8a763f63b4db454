#pragma once

#include "loadstone/checkpoint.h"

namespace loadstone::ops {

/// A view in which each weight with scales beside it is the F32 values that it stands for. One of a
/// scheme that is not decoded keeps its parts, and ggml's blocks stay as they are.
Checkpoint with_scales_applied(const Checkpoint& stored);

/// The scheme of one of the view's tensors, or of the weight that it is decoded from. Empty if
/// there is none.
std::string_view scheme_of_values(const Checkpoint& view, const TensorInfo& info);

}  // namespace loadstone::ops
