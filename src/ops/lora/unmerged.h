#pragma once

#include <optional>

#include "loadstone/adapter.h"
#include "loadstone/checkpoint.h"

// The state dict of a PEFT model has the base's weights under `base_layer`, and the adapter's
// tensors beside them.

namespace loadstone::lora {

/// False for an adapter that has saved a few of the base's weights.
bool holds_unmerged_adapter(const Checkpoint& model);

/// The base alone, under its own names.
Checkpoint without_own_adapter(const Checkpoint& model);

/// With the `adapter_config.json` beside the model. If there is none, this gives nothing unless
/// `needs_config` is false, and the adapter's scale is then 1.
std::optional<Adapter> own_adapter_of(const Checkpoint& model, bool needs_config);

}  // namespace loadstone::lora
