#pragma once

#include <span>
#include <string>

#include "loadstone/diff.h"
#include "models/model.h"

namespace loadstone::ops {

/// A sentence that recommends `as_model`, if that would compare what has been compared by name in
/// vain. Otherwise it is empty. `rows` are in A's order, and then come those that only B has.
std::string hint_of_as_model(const models::Model& a, const Checkpoint& b,
                             std::span<const TensorDiff> rows, bool were_decoded);

}  // namespace loadstone::ops
