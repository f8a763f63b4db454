#pragma once

#include "loadstone/checkpoint.h"
#include "loadstone/model_config.h"

namespace loadstone::models {

/// Many tied models store the head too. As in transformers, it is tied only if it is a true copy,
/// and is then left out. Otherwise `config` is untied, and `options.on_warning` hears of it.
Checkpoint without_copied_head(const Checkpoint& checkpoint, const LoadOptions& options,
                               Config& config);

}  // namespace loadstone::models
