#pragma once

#include <string_view>

#include "schemes/scheme.h"

namespace loadstone::schemes {

inline constexpr std::string_view kMxfp4 = "MXFP4";

/// A weight of gpt-oss's MXFP4 in ggml's MXFP4, which has the same numbers in another order. It has
/// a row for each output, whatever the decoded weight has. Throws unless its scales fit it.
StepPtr mxfp4_in_ggml_blocks(const Catalog& catalog, std::size_t index);

}  // namespace loadstone::schemes
