#pragma once

#include <string_view>

#include "engine/catalog.h"

// MXFP4 as gpt-oss stores it: `w_blocks` has 16 bytes of codes for every 32 values, and `w_scales`
// their exponent. ggml has the same numbers in another order.

namespace loadstone::schemes {

/// `w` for either of the two. Any other name is given back.
std::string_view without_mxfp4_suffix(std::string_view name);

/// The weight whose codes are at `index`, or null for its scales. Throws unless both are there and
/// fit each other.
engine::StepPtr mxfp4_in_ggml_blocks(const engine::Catalog& catalog, std::size_t index);

}  // namespace loadstone::schemes
