#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "models/family.h"

// What names alone tell of a model. It serves a model of no known family, and the tensors of a
// known one that its table lacks.

namespace loadstone::models {

/// The name without what `torch.compile`, data parallelism and activation checkpointing put in it.
std::string without_trainer_wrappers(std::string name);

/// The name without those, and without the modules that only wrap others:
/// `layers.0.mlp.up_proj.weight` for `model.language_model.layers.0.mlp.up_proj.weight`. An encoder
/// with a head is wrapped in a module that is named for its `model_type`.
std::string bare_name(std::string name, std::string_view model_type = {});

/// From a tensor's name in either convention.
schemes::WeightTraits guess_traits(const std::string& name);

/// The vision half of a multimodal model, whatever its family.
const Extras& vision_tower();

/// The last parts of the names of token embeddings, with the likeliest first.
std::span<const std::string_view> token_embedding_modules();
/// Whether a module of this name is an embedding of any kind, and so has a row for each input.
bool is_embedding_module(std::string_view module);
/// Whether a module is named as the `Conv1D` layers of GPT-2's family are, which are transposed.
bool is_named_as_conv1d(std::string_view module);
/// Whether a model of no known family may have those. Others have linear layers of the same names.
bool has_conv1d_layers(std::string_view model_type);
/// The one of those that is three times as wide as long.
inline constexpr std::string_view kConv1dAttentionWeight = "c_attn.weight";

}  // namespace loadstone::models
