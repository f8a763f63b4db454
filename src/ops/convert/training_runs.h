#pragma once

#include "io/path.h"
#include "loadstone/convert.h"

// A checkpoint of distributed training keeps its model under a key, beside the optimizer's state,
// and seldom has a config. These make it a model like any other. They leave other sources alone.

namespace loadstone::ops {

/// Applies `options.root` and clears it, so that what is left counts as a whole model. It warns of
/// tensors outside the root that are not named as a trainer's state is.
Checkpoint enter_root_of_run(const Checkpoint& source, ConvertOptions& options);

/// If the source has no config, it gets the one in the folder of `--tokenizer`.
Checkpoint with_config_for_run(const Checkpoint& source, const Path& folder);

}  // namespace loadstone::ops
