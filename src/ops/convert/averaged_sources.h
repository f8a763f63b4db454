#pragma once

#include <vector>

#include "loadstone/convert.h"
#include "ops/convert/target.h"
#include "ops/job_warnings.h"

namespace loadstone::ops {

/// The weighted sum that `convert_average` goes on to convert. `root`, `include` and `exclude` have
/// been applied to each source. A sum stays in F32 if a later step is to round it.
Checkpoint averaged_sources(std::vector<Checkpoint> sources, const std::vector<double>& weights,
                            const ConvertTarget& target, const ConvertOptions& options,
                            JobWarnings& warnings);

}  // namespace loadstone::ops
