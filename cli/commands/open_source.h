#pragma once

#include <string>

#include "loadstone/open.h"
#include "terminal/console.h"

namespace loadstone::cli {

/// Opens what the user named, and shows the warnings.
inline Checkpoint open_source(const std::string& source, const OpenOptions& options) {
  Checkpoint checkpoint = open(source, options);
  for (const Warning& warning : checkpoint.warnings()) report_warning(warning.message);
  return checkpoint;
}

}  // namespace loadstone::cli
