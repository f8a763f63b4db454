#pragma once

#include "engine/writing/files.h"
#include "loadstone/checkpoint.h"
#include "loadstone/options.h"

namespace loadstone::ops {

/// As `declare`, except that a checkpoint with components that goes to a folder is declared
/// component by component.
engine::Declaration declare_for(const engine::SaveTarget& target, const Checkpoint& checkpoint,
                                const SaveOptions& options);

}  // namespace loadstone::ops
