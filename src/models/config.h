#pragma once

#include <string>
#include <string_view>

#include "loadstone/model_config.h"

namespace loadstone::models {

/// `parse_config`, with the name that messages give the text.
Config parse_named_config(std::string_view json, std::string name);

}  // namespace loadstone::models
