#pragma once

#include <span>
#include <string>
#include <vector>

#include "io/path.h"
#include "loadstone/error.h"

// Files that a save leaves in its folder, and that loaders would take for a part of what it wrote.

namespace loadstone::formats {

/// A warning for each config, tokenizer or chat template in `folder` that is not among `written`.
std::vector<Warning> leftover_side_files(const Path& folder, std::span<const Path> written);

/// A warning for each set of weights that loaders prefer to `set`, and that is not among `written`.
std::vector<Warning> leftover_weights(const Path& folder, const std::string& set,
                                      std::span<const Path> written = {});

/// For a save of components: weights in `folder` itself, which would open in their place, and what
/// `leftover_side_files` finds in each folder that gets files but no weights.
std::vector<Warning> leftovers_beside_components(const Path& folder, std::span<const Path> written);

}  // namespace loadstone::formats
