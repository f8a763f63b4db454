#pragma once

#include <string>
#include <string_view>

#include "loadstone/checkpoint.h"
#include "loadstone/dtype.h"

// Changes that keep a model's config true.

namespace loadstone::formats {

/// The config after a JSON merge patch: its members replace the config's, and a null removes one.
std::string patched_config(const SideFile& config, std::string_view patch);

/// Edits the text and does not parse it, so the rest stays as it is.
std::string config_with_dtype(std::string config, DType dtype);

}  // namespace loadstone::formats
