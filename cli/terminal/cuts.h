#pragma once

#include <span>
#include <string>

#include "loadstone/tensor_info.h"

namespace loadstone::cli {

/// How a tensor is cut among the ranks' files: `4 x 1`, `3 flat`, `whole, 2 copies`. Empty if it
/// has no parts.
std::string cut_text(const TensorInfo& info, std::span<const StoredPart> parts);

}  // namespace loadstone::cli
