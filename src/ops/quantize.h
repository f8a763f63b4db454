#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "loadstone/checkpoint.h"
#include "schemes/encoder.h"

namespace loadstone::ops {

using TraitsByName = std::function<schemes::WeightTraits(const std::string& name)>;

/// As `Checkpoint::quantize`. `traits_of`, if it is set, says what each tensor is in place of the
/// model, whose table may not have these names.
Checkpoint quantized(const Checkpoint& checkpoint, std::string_view type,
                     const QuantizeOptions& options, const TraitsByName& traits_of);

}  // namespace loadstone::ops
