#pragma once

#include <string_view>

#include "models/model.h"

namespace loadstone::ops {

/// Quantises a decoder of a known family as mlx-lm does, in mlx-lm's layout. `options.keep` may
/// name a weight as the source has it or as the result does. Throws if mlx-lm could not load it.
Checkpoint quantized_for_mlx_lm(const models::Model& stored, std::string_view type,
                                const QuantizeOptions& options);

}  // namespace loadstone::ops
