#pragma once

#include <string>

#include "loadstone/options.h"

namespace loadstone::cli {

/// A callback that draws a bar on standard error, or an empty one if that is no terminal. The next
/// output erases the bar.
ProgressCallback progress_bar(std::string label);

}  // namespace loadstone::cli
