#pragma once

#include <string_view>

#include "commands/commands.h"

// The flags of `convert` that pick tensors and name them.

namespace loadstone::cli {

/// Warns of each glob that matches nothing, since that is usually a typing mistake.
Selector selector(std::string_view flag, const std::vector<std::string>& globs,
                  const Checkpoint& checkpoint);

/// After `--root`, `--include` and `--exclude`.
Checkpoint picked(const Checkpoint& source, const Convert& command);

Checkpoint renamed(const Checkpoint& checkpoint, const RenameRule& rule);

}  // namespace loadstone::cli
