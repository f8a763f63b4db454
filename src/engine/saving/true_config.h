#pragma once

#include "engine/catalog.h"

namespace loadstone::engine {

/// The side files that a model folder gets from the checkpoint, and not from a copy: those that a
/// view made, and a config that the views have made untrue, corrected.
formats::MadeFiles true_side_files(const Catalog& catalog);

}  // namespace loadstone::engine
