#pragma once

#include <cstdint>

#include "commands/commands.h"

// What `convert` writes, and the mistakes that only the command can tell in terms of its flags.

namespace loadstone::cli {

enum class Target : std::uint8_t { Gguf, Folder, OtherFile };

Target target_of(const Convert& command);

bool has_scales(const TensorInfo& info);
bool is_in_blocks(const TensorInfo& info);

/// Throws, naming the flag that helps, for a quantised weight that the target cannot hold.
void require_held(Target target, const Checkpoint& view, const Convert& command);

/// Of the files that stay in a destination folder and would change what its weights mean.
void check_leftovers(const Checkpoint& view, const Convert& command);

}  // namespace loadstone::cli
