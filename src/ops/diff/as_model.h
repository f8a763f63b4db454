#pragma once

#include <span>
#include <stop_token>
#include <string>

#include "loadstone/diff.h"
#include "models/model.h"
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

/// A sentence that recommends `as_model`, if that would compare what has been compared by name in
/// vain. Otherwise it is empty. The first of `rows` stand for A's tensors, in order.
std::string hint_of_as_model(const models::Model& a, const Checkpoint& b,
                             std::span<const TensorDiff> rows);

}  // namespace loadstone::ops
