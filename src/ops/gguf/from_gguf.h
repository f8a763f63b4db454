#pragma once

#include "loadstone/checkpoint.h"

namespace loadstone::ops {

/// As `models::from_gguf`, but in the standard layout, in which more matrices stay in their blocks.
Checkpoint standard_from_gguf(const Checkpoint& model);

}  // namespace loadstone::ops
