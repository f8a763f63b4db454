#pragma once

#include "models/vision/shared_rows.h"

// What the towers of Qwen2.5-VL and Qwen3-VL share.

namespace loadstone::models::vision {

/// transformers' defaults, where they differ between the towers.
struct QwenVitDefaults {
  std::string_view layers;
  std::string_view hidden_size;
  std::string_view mlp_size;
  std::string_view patch_size;
};

/// Each of `own` replaces its namesake, or is added.
KeyRows qwen_vit_keys(const QwenVitDefaults& defaults, const KeyRows& own);
KeyRows qwen_preprocessor_keys();

/// The weight of the convolution over two frames. llama.cpp has a 2-D convolution for each frame.
TensorRow qwen_patch_row();
Division qwen_patch_division();
TensorRow qwen_qkv_row();
TensorRow qwen_attention_output_row();

/// The layers that a key lists. Throws unless they are layers of the tower, in rising order.
std::vector<std::int64_t> listed_layers(const Hyperparameters& tower, std::string_view key);

/// What both towers' hooks begin with.
void write_qwen_vit(gguf::KeyWriter& encoder, gguf::KeyWriter& preprocessor);

}  // namespace loadstone::models::vision
