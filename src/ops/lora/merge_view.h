#pragma once

#include <optional>
#include <span>

#include "loadstone/adapter.h"
#include "loadstone/checkpoint.h"

namespace loadstone::lora {

/// As `Checkpoint::merge_lora`, for several adapters. Each weight is still rounded once.
Checkpoint merge_adapters(Checkpoint base, std::span<const Adapter> adapters,
                          std::optional<DType> dtype);

}  // namespace loadstone::lora
