#pragma once

#include <string>

#include "commands/commands.h"

namespace loadstone::cli {

struct Converted {
  Checkpoint view;
  std::string note{};  ///< What the user may not expect of the result.
};

/// The lazy view that `convert` saves.
Converted convert(const Checkpoint& source, const Convert& command);

}  // namespace loadstone::cli
