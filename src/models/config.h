#pragma once

#include "loadstone/model_config.h"
#include "models/hyperparameters.h"

namespace loadstone::models {

/// Throws for a family that is no decoder, and for a config that `Config` cannot describe.
Config decoder_config(const Hyperparameters& model);

/// The key that names the family's activation.
std::string_view activation_key(const Family& family);

}  // namespace loadstone::models
