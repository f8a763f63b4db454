#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "formats/sets/destination.h"
#include "loadstone/error.h"

// Files that a save leaves in its folder, and that loaders would take for a part of what it wrote.

namespace loadstone::formats {

/// A warning for each config, tokenizer or chat template in `folder` that is not among `written`.
std::vector<Warning> leftover_side_files(const std::filesystem::path& folder,
                                         std::span<const std::filesystem::path> written);

/// A warning for each set of weights that loaders prefer to the destination's.
std::vector<Warning> leftover_weights(const Destination& destination);

}  // namespace loadstone::formats
