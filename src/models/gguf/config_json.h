#pragma once

#include <string>

#include "loadstone/checkpoint.h"

namespace loadstone::models::gguf {

/// A `config.json` with which transformers computes what llama.cpp does with this GGUF model. Of
/// the data it reads the rope's divisors alone. Throws if there is no such config.
std::string config_json(const Checkpoint& model);

}  // namespace loadstone::models::gguf
