#pragma once

#include <string>
#include <string_view>

#include "loadstone/model_config.h"
#include "models/family.h"

// A `Decoder` is described by a `Config`, which a caller may have filled in, and not by a family.

namespace loadstone::models {

/// The table of a decoder with these norms.
const TensorRows& decoder_rows(bool sandwich_norms);

/// The shape that the config gives the weight of this role.
Shape decoder_shape(const Config& config, std::string_view role);

/// The name in a text-only model of a module that is in no layer: `model.embed_tokens`.
std::string usual_name(std::string_view role);

/// The name of this role's module within its layer: `self_attn.q_proj`.
std::string name_in_layer(std::string_view role, bool sandwich_norms = false);

}  // namespace loadstone::models
