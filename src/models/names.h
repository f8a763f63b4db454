#pragma once

#include "loadstone/scope.h"

// Where checkpoints keep the parts of a decoder.

namespace loadstone::models {

inline constexpr const char* kInputNorm = "input_layernorm";
inline constexpr const char* kPostAttentionNorm = "post_attention_layernorm";
inline constexpr const char* kPreFeedforwardNorm = "pre_feedforward_layernorm";
inline constexpr const char* kPostFeedforwardNorm = "post_feedforward_layernorm";

/// The scope that holds the text model's `embed_tokens`, `layers` and `norm`.
Scope text_scope(const Scope& root);
/// The scope of the output head's weight, or where that is missed if there is none.
Scope head_scope(const Scope& root);
/// The vision half of a multimodal model.
Selector vision_tensors();

}  // namespace loadstone::models
