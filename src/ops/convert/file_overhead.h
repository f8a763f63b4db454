#pragma once

#include <cstdint>

#include "loadstone/convert.h"
#include "ops/convert/target.h"

namespace loadstone::ops {

/// An upper bound of the bytes that the GGUF target will have beside its tensors' data, however the
/// view is then quantised for `options.size`: the header, the metadata and the padding.
std::uint64_t gguf_file_overhead(const Checkpoint& view, const ConvertTarget& target,
                                 const ConvertOptions& options);

}  // namespace loadstone::ops
