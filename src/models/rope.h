#pragma once

#include <cstdint>

#include "formats/settings.h"
#include "loadstone/model_config.h"

namespace loadstone::models {

/// From a config's `rope_parameters` or `rope_scaling`, which may hold nothing.
/// `original_positions` is the key of the config itself, which comes first.
Rope read_rope(const formats::Settings& parameters, double theta, std::int64_t max_positions,
               const formats::Settings& original_positions);

/// Throws unless it is missing, null or above zero.
std::optional<double> positive(const formats::Settings& setting);

/// Throws unless the rope turns all of each head.
void require_whole_rotation(const formats::Settings& settings);

}  // namespace loadstone::models
