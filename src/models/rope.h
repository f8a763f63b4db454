#pragma once

#include <cstdint>
#include <span>

#include "formats/settings.h"
#include "loadstone/model_config.h"
#include "models/hyperparameters.h"

namespace loadstone::models {

bool has_rope(const Family& family);
/// That of the full layers, or of the others. Throws if it turns only part of each head, unless the
/// family's do.
Rope rope_of(const Hyperparameters& model, bool is_full);
/// Of the sliding layers.
std::int64_t window_of(const Hyperparameters& model);

/// What `rope` divides the frequency of each of a head's pairs by.
std::vector<float> frequency_divisors(const Rope& rope, std::int64_t head_dim);

/// A `llama3` rope, or a `default` one, with these divisors. Nothing if there is none.
std::optional<Rope> rope_with_divisors(double theta, std::span<const float> divisors);

/// What `yarn` multiplies queries and keys by, unless the config says otherwise.
double yarn_growth(double factor, double rate = 1);

/// Throws unless it is missing, null or above zero.
std::optional<double> positive(const formats::Settings& setting);

}  // namespace loadstone::models
