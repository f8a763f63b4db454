#pragma once

#include <vector>

#include "engine/writing/declaration.h"
#include "loadstone/checkpoint.h"
#include "loadstone/options.h"

namespace loadstone::ops {

engine::Declaration declare(std::vector<TensorInfo> tensors, const SaveOptions& options);
/// The metadata and the config follow what the checkpoint's views have changed.
engine::Declaration declare(const Checkpoint& checkpoint, const SaveOptions& options);

/// Warns if a cast has narrowed a tensor of a GGUF model that llama.cpp needs in F32.
void warn_of_narrowed_tensors(const Checkpoint& checkpoint, const std::string& target,
                              const SaveOptions& options);

}  // namespace loadstone::ops
