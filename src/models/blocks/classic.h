#pragma once

#include "models/blocks/decoder.h"

namespace loadstone::models {

/// A decoder with layer norms, fused attention and an MLP with no gate, as GPT-2 has. Every module
/// but the embedding and the head has a bias. `attention_bias` is as `TensorRow::bias`. The names
/// on the Hub are still Llama's.
TensorRows classic_decoder_rows(std::string_view qkv, std::string_view attention_bias);

}  // namespace loadstone::models
