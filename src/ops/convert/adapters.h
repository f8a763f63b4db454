#pragma once

#include <vector>

#include "loadstone/adapter.h"
#include "loadstone/convert.h"
#include "ops/convert/target.h"
#include "ops/job_warnings.h"

// What `convert` does with `lora` and `lora_scale`.

namespace loadstone::ops {

/// Refuses the options that are wrong whatever the source holds.
void check_adapter_usage(const ConvertOptions& options);

struct ModelAndAdapters {
  Checkpoint model;
  std::vector<Adapter> adapters;  ///< To merge, each at its strength.
};

/// Opens the adapters of `lora`. A model that was saved with its adapter unmerged is taken apart.
ModelAndAdapters open_adapters(const Checkpoint& source, const ConvertTarget& target,
                               const ConvertOptions& options, JobWarnings& warnings);

/// Whether they all have llama.cpp's names, and so fit a GGUF model as it is.
bool are_gguf_adapters(const std::vector<Adapter>& adapters);

}  // namespace loadstone::ops
