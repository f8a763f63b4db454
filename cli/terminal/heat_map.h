#pragma once

#include "loadstone/diff.h"

namespace loadstone::cli {

/// The relative errors, with a line for each role and a column for each layer, and a legend. It
/// fits standard output, which must be a terminal.
void write_heat_map(const DiffResult& result);

}  // namespace loadstone::cli
