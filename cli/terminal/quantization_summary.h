#pragma once

#include "loadstone/convert.h"

namespace loadstone::cli {

/// Up to three lines: the bits and the types, the fallbacks, and the largest losses.
void write_summary(const QuantizationReport& report);

}  // namespace loadstone::cli
