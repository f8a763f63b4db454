#pragma once

#include <map>
#include <string>

#include "models/model.h"

// The layout in which mlx-lm holds a model, and saves it. `Family::mlx_lm` describes it. mlx-lm
// changes nothing in a folder of this layout as it loads it, so its weights can be quantised.

namespace loadstone::models {

/// Whether the tensors show that layout where it differs from the Hub's by more than a prefix.
/// Throws if they leave it open whether the norms have been shifted.
bool is_in_mlx_lm_layout(const Model& stored);

/// From that layout to the standard one. A quantised expert keeps its scales.
Checkpoint standard_from_mlx_lm(const Model& stored);

struct MlxLmModel {
  Checkpoint view;
  /// By the name of each weight. A stack of experts has the slot of the first.
  std::map<std::string, Slot> slots;
};

/// From any layout of a decoder of a known family. It has the config that mlx-lm needs, and leaves
/// out with a warning what mlx-lm has no place for. Experts in MXFP4 stay in it, and so do those
/// that MLX has packed alike. Throws if mlx-lm could not load the model.
MlxLmModel in_mlx_lm_layout(const Model& stored);

/// For a family whose files mlx-lm reads as they are. Only a rope in transformers 5's spelling is
/// added to the config in the older one. Throws if mlx-lm could not load the model.
Checkpoint loadable_as_stored(const Model& stored);

}  // namespace loadstone::models
