#pragma once

#include <optional>

#include "loadstone/convert.h"
#include "ops/job_warnings.h"

namespace loadstone::ops {

/// Applies `drop_metadata` and then `metadata`. Gives nothing if they change nothing, so that
/// saving treats the checkpoint's own metadata as it usually does.
std::optional<Metadata> edited_metadata(const Metadata& original, const ConvertOptions& options,
                                        JobWarnings& warnings);

}  // namespace loadstone::ops
