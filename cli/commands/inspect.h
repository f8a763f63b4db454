#pragma once

#include <optional>
#include <string>
#include <vector>

#include "commands/commands.h"
#include "loadstone/checkpoint.h"
#include "loadstone/values.h"

namespace loadstone::cli {

/// What `--hash` and `--stats` found. If its flag is given, a list has an item for each tensor. The
/// item is empty for an unknown dtype.
struct Findings {
  std::vector<std::optional<std::string>> sha256;
  std::vector<std::optional<Statistics>> statistics;
};

/// Reads the tensors once, if the command asks for hashes or statistics.
Findings examine(const Inspect& command, const Checkpoint& checkpoint);

/// Whether the metadata's types say anything. Those of a format that holds only text do not.
bool has_typed_metadata(const Checkpoint& checkpoint);

void write_json(const Inspect& command, const Checkpoint& checkpoint,
                const std::optional<std::string>& architecture, const Findings& findings);

}  // namespace loadstone::cli
