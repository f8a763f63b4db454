#pragma once

#include "loadstone/convert.h"
#include "ops/convert/steps.h"

// The option `mmproj` of `convert`, which writes the vision tower to a second file.

namespace loadstone::ops {

/// Refuses what is wrong with `options.mmproj` whatever the source holds.
void check_mmproj_usage(const ConvertTarget& target, const ConvertOptions& options);

/// Whether the two paths are one name in one folder, whether or not a file has it.
bool is_same_entry(const Path& a, const Path& b);

struct TextAndTower {
  ConvertedView text;
  std::optional<Checkpoint> tower{};
};

/// As `apply_steps`, but it also makes the view for `options.mmproj`. Throws if the model has no
/// vision tower, or one that has no tables.
TextAndTower apply_steps_with_tower(const ModelAndAdapters& inputs, const ConvertTarget& target,
                                    const ConvertOptions& options, JobWarnings& warnings);

}  // namespace loadstone::ops
