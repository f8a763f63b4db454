#pragma once

#include <optional>

#include "loadstone/convert.h"
#include "ops/convert/target.h"
#include "ops/job_warnings.h"

namespace loadstone::ops {

/// Refuses the options for metadata that are wrong whatever the source holds.
void check_metadata_usage(const ConvertOptions& options);

/// Applies `drop_metadata`, then `metadata` and `metadata_file`, and `metadata_type`. Gives nothing
/// if they change nothing, so that saving treats the checkpoint's own metadata as it usually does.
std::optional<Metadata> edited_metadata(const Metadata& original, const ConvertTarget& target,
                                        const ConvertOptions& options, JobWarnings& warnings);

}  // namespace loadstone::ops
