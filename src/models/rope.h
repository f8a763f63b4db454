#pragma once

#include <cstdint>
#include <span>

#include "formats/settings.h"
#include "loadstone/model_config.h"

namespace loadstone::models {

/// From a config's `rope_parameters` or `rope_scaling`, which may hold nothing.
/// `original_positions` is the key of the config itself, which comes first.
Rope read_rope(const formats::Settings& parameters, double theta, std::int64_t max_positions,
               const formats::Settings& original_positions);

/// What `rope` divides the frequency of each of a head's pairs by.
std::vector<float> frequency_divisors(const Rope& rope, std::int64_t head_dim);

/// A `llama3` rope, or a `default` one, with these divisors. Nothing if there is none.
std::optional<Rope> rope_with_divisors(double theta, std::span<const float> divisors);

/// What `yarn` multiplies queries and keys by, unless the config says otherwise.
double yarn_growth(double factor, double rate = 1);

/// Throws unless it is missing, null or above zero.
std::optional<double> positive(const formats::Settings& setting);

/// Throws unless the rope turns all of each head.
void require_whole_rotation(const formats::Settings& settings);

}  // namespace loadstone::models
