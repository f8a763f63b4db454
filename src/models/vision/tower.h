#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "models/family.h"

// A vision tower and its projector are data, as a family is. llama.cpp reads them from a GGUF file
// of their own, the mmproj. A tower has a file in this folder, and `Family::tower` points at it.

namespace loadstone::models {

/// GGUF has the tensors of one row in equal pieces, each under a name of its own.
struct Division {
  std::string_view role;
  std::size_t axis = 0;
  /// In the manner of `TensorRow::gguf`. The row's transforms apply to each piece.
  std::vector<std::string_view> gguf;
};

/// The hidden size of the text model, which a tower's formulas may use.
inline constexpr std::string_view kTextHiddenSize = "text_hidden_size";

struct Tower {
  std::string_view projector_type;  ///< llama.cpp picks its graph by this name.
  /// `KeyPlace::Text` stands for `vision_config` here. Keys in GGUF come after `clip.vision.`.
  KeyRows keys;
  /// Of the image processor's config. A value other than `in_llama_cpp` causes a warning.
  KeyRows preprocessor_keys;

  /// What is left before the names of the tower's modules in `Model::bare`. A row that `is_head`
  /// lacks it.
  std::string_view body_prefix;
  /// If only some layers have a row, the Hub numbers its modules from 0, and GGUF by their layers.
  TensorRows tensors;
  std::vector<Division> divisions{};
  /// Modules that some checkpoints store, and that the model never runs. Globs see bare names.
  std::vector<Extras> unused{};

  /// Makes further checks and sets further keys, for the two tables of keys.
  void (*write)(gguf::KeyWriter& encoder, gguf::KeyWriter& preprocessor) = nullptr;
};

const Tower& gemma3_tower();
const Tower& smolvlm_tower();
const Tower& qwen2_5_vl_tower();
const Tower& qwen3_vl_tower();
/// Qwen3-VL's, without the features that go to the first layers of the text model.
const Tower& qwen3_5_tower();

}  // namespace loadstone::models
