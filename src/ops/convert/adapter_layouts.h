#pragma once

#include "loadstone/convert.h"
#include "ops/convert/target.h"
#include "ops/job_warnings.h"

// What `convert` does with `base`.

namespace loadstone::ops {

/// Refuses the options that do not go with it, or that need it.
void check_base_usage(const ConvertOptions& options);

/// The options for saving the result of `converted_adapter`, whose `to` names no layout.
ConvertOptions for_saving_adapter(ConvertOptions options);

/// The adapter that `source` was opened from, in the layout that the target asks for.
Checkpoint converted_adapter(const Checkpoint& source, const ConvertTarget& target,
                             const ConvertOptions& options, JobWarnings& warnings);

}  // namespace loadstone::ops
