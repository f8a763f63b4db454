#pragma once

#include "engine/catalog.h"

namespace loadstone::engine {

/// Whether two of the checkpoint's tensors have the same dtype, shape and bytes. Reads them, in
/// bounded memory.
bool is_copy_of(const Checkpoint& checkpoint, const TensorInfo& copy, const TensorInfo& original,
                const LoadOptions& options);

/// The same for two steps, which need not be among the catalog's.
bool have_same_values(const Catalog& catalog, const StepPtr& a, const StepPtr& b,
                      const LoadOptions& options);

}  // namespace loadstone::engine
