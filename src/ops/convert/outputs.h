#pragma once

#include "loadstone/convert.h"
#include "ops/convert/mmproj.h"

namespace loadstone::ops {

/// Writes the model, and any tower to `options.mmproj`, unless this is a dry run. Gives the files
/// that this writes and deletes. Both destinations are checked before either is begun.
ConvertResult write_converted(const TextAndTower& views, const Path& destination,
                              const ConvertOptions& options, JobWarnings& warnings);

}  // namespace loadstone::ops
