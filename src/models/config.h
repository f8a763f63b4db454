#pragma once

#include "loadstone/model_config.h"
#include "models/hyperparameters.h"

namespace loadstone::models {

/// Throws for a config with which no model of its family could run, or that makes it one of another
/// kind. A config's faults are a likelier cause than the tensors that they make misshapen.
void check_config(const Hyperparameters& model);

/// Throws for a family or a config that `Config` cannot describe.
Config decoder_config(const Hyperparameters& model);

}  // namespace loadstone::models
