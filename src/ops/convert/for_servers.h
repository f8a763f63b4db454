#pragma once

#include <string>
#include <string_view>

#include "loadstone/checkpoint.h"
#include "ops/job_warnings.h"

// What a model needs beside its encoding, to be a compressed-tensors folder that vLLM, SGLang and
// transformers load.

namespace loadstone::ops {

/// The model as the Hub has its family, which is how those runtimes read quantised weights. It
/// warns of what `type` will leave alone, and of what a runtime will not load.
Checkpoint laid_out_for_servers(const Checkpoint& view, std::string_view type,
                                JobWarnings& warnings);

/// For a decoded model of a known family: stacks the experts that were apart only because they were
/// quantised.
Checkpoint out_of_servers_layout(const Checkpoint& view);

/// As `ConvertResult::note`, for the quantised view.
std::string note_for_servers(const Checkpoint& view, bool writes_folder);

}  // namespace loadstone::ops
