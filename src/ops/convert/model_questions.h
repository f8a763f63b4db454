#pragma once

#include <optional>
#include <string>

#include "loadstone/checkpoint.h"

// Everything that `convert` asks about what a model is. Its other files know no architecture, no
// tensor's name and no config key.

namespace loadstone::ops {

/// Whether this is a whole model in llama.cpp's conventions, rather than any tensors in a GGUF.
bool is_gguf_model(const Checkpoint& checkpoint);

/// Whether the hyperparameters come with the weights, as a config.json or as GGUF's metadata.
bool has_model_config(const Checkpoint& checkpoint);

/// Whether the model can be translated between transformers' conventions and llama.cpp's.
bool is_known_architecture(const Checkpoint& checkpoint);

/// The architectures of which `is_known_architecture` is true, for a message: `A, B or C`.
std::string known_architectures_text();

/// Picks the tensors of a GGUF model that llama.cpp needs in F32, such as its norms and biases.
Selector needed_in_f32_by_llama_cpp(const Checkpoint& gguf_model);

/// The dtype in which a model with scaled weights computes, and to which transformers and MLX
/// decode them. Nothing if no weight has scales.
std::optional<DType> compute_dtype(const Checkpoint& checkpoint);

}  // namespace loadstone::ops
