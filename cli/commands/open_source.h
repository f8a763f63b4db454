#pragma once

#include <string>

#include "loadstone/open.h"
#include "terminal/console.h"

namespace loadstone::cli {

/// Opens what the user named, and shows the warnings.
inline Checkpoint open_source(const std::string& source, OpenOptions options) {
  options.on_warning = show_warning;
  Checkpoint checkpoint = open(source, options);
  for (const Warning& warning : checkpoint.warnings()) report_warning(warning.message);
  return checkpoint;
}

}  // namespace loadstone::cli
