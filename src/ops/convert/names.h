#pragma once

#include <string_view>

#include "loadstone/convert.h"
#include "ops/job_warnings.h"

// The options of `convert` that pick tensors and name them.

namespace loadstone::ops {

/// What the names under a `--root` begin with.
std::string prefix_of_root(const std::string& root);
bool has_tensors_under(const Checkpoint& checkpoint, const std::string& root);
/// Applies `--root`. Throws if that leaves nothing.
Checkpoint tensors_under(const Checkpoint& checkpoint, const std::string& root);

/// Warns of each glob that matches nothing, since that is usually a typing mistake.
Selector checked_globs(std::string_view flag, const std::vector<std::string>& globs,
                       const Checkpoint& checkpoint, JobWarnings& warnings);

/// Applies `root`, `include` and `exclude`, and throws if they leave no tensor.
Checkpoint pick_tensors(const Checkpoint& source, const ConvertOptions& options,
                        JobWarnings& warnings);

/// Applies one rule, and warns if it changes no name.
Checkpoint rename_tensors(const Checkpoint& checkpoint, const RenameRule& rule,
                          JobWarnings& warnings);

}  // namespace loadstone::ops
