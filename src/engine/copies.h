#pragma once

#include "loadstone/checkpoint.h"

namespace loadstone::engine {

/// Whether two of the checkpoint's tensors have the same dtype, shape and bytes. Reads them, in
/// bounded memory.
bool is_copy_of(const Checkpoint& checkpoint, const TensorInfo& copy, const TensorInfo& original,
                const LoadOptions& options);

}  // namespace loadstone::engine
