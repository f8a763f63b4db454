#pragma once

#include <string>

#include "loadstone/checkpoint.h"
#include "models/hyperparameters.h"

namespace loadstone::models {

/// The config with all that mlx-lm reads spelled out, since its defaults are not transformers' and
/// it knows the rope only as transformers 4 wrote it. transformers reads the same model in the
/// result. Throws for a model that mlx-lm cannot build.
std::string config_for_mlx_lm(const SideFile& config, const Hyperparameters& sizes, bool is_tied);

/// Adds only transformers 4's spelling of the rope, which is all that mlx-lm reads for older
/// models.
std::string config_with_older_rope(const SideFile& config, const Hyperparameters& sizes);

}  // namespace loadstone::models
