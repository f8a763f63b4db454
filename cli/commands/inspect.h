#pragma once

#include <optional>
#include <span>
#include <string>

#include "commands/commands.h"
#include "loadstone/checkpoint.h"
#include "values/statistics.h"

namespace loadstone::cli {

/// What `--hash` and `--stats` found in one tensor. Both are absent for an unknown dtype, and the
/// statistics for one that is not decoded.
struct Findings {
  std::optional<std::string> sha256;
  std::optional<Statistics> statistics;
};

/// Nothing if it is not known. A broken config gives a warning, since the weights do not need it.
std::optional<std::string> architecture_of(const Checkpoint& checkpoint);

/// `findings` has an item for each tensor if the command asks for a hash or statistics.
void write_json(const Inspect& command, const Checkpoint& checkpoint,
                std::span<const Findings> findings);

}  // namespace loadstone::cli
