#pragma once

#include "loadstone/convert.h"
#include "ops/convert/steps.h"

// What `convert` does with a source that has models in subfolders.

namespace loadstone::ops {

/// If `options.root` begins with a component's name, gives that component as if it had been opened
/// alone, and leaves the rest of the key in `options.root`. Otherwise it gives the source.
Checkpoint enter_root_component(const Checkpoint& source, ConvertOptions& options);

/// As `apply_steps`, for a view that consists of components. Adapters, `keep` and `rename` see the
/// names of the whole, and the other steps treat each component as they would treat it alone.
ConvertedView apply_steps_to_components(const ModelAndAdapters& whole, const ConvertTarget& target,
                                        const ConvertOptions& options, JobWarnings& warnings);

}  // namespace loadstone::ops
