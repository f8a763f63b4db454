#pragma once

#include "loadstone/tensor.h"
#include "models/family.h"

// A model's ropes as llama.cpp's keys and tensors, in both directions.

namespace loadstone::models::gguf {

inline constexpr std::string_view kRopeSections = "rope.dimension_sections";

/// That of the full layers.
void write_rope(KeyWriter& file);
void write_sliding_rope(KeyWriter& file);
/// Only the tensors that `write_rope` makes.
TensorMap rope_tensors(const Hyperparameters& model);
/// Both ropes. The config's sizes are known.
void read_rope(ConfigMaker& config);

}  // namespace loadstone::models::gguf
