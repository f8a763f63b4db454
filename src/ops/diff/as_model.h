#pragma once

#include <stop_token>

#include "loadstone/checkpoint.h"
#include "ops/job_warnings.h"

namespace loadstone::ops {

struct DiffSides {
  Checkpoint a;
  Checkpoint b;
};

/// For `DiffOptions::as_model`: views in which a tensor that means the same on both sides has one
/// name and one layout, and its decoded values. They have metadata only if it is of one convention.
DiffSides in_one_convention(const DiffSides& stored, const std::stop_token& stop,
                            JobWarnings& warnings);

}  // namespace loadstone::ops
