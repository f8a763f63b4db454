#pragma once

#include <span>

#include "io/store.h"
#include "loadstone/checkpoint.h"

namespace loadstone::ops {

/// `open`, for paths whose store is known already, so that they share its commit and credentials.
Checkpoint open_places(std::span<const io::Place> places, const OpenOptions& options);

}  // namespace loadstone::ops
