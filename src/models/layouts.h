#pragma once

#include "models/model.h"

// Files hold one model in several layouts. Tables describe the standard one: the Hub's names, each
// expert by itself, and a row for each output in every matrix. A model here is in transformers'
// convention, and one of no known family is left as it is. The results are lazy views.

namespace loadstone::models {

/// A tensor that is a stack of one layer's experts.
struct FoundStack {
  const StackRow* row;
  int layer;
  bool holds_biases;
};

/// `bare` is as `Model::bare` gives it.
std::optional<FoundStack> stack_named(const Family& family, std::string_view bare);

/// The name as the family's files have it today: `LayerNorm.weight` for `LayerNorm.gamma`.
std::string with_newer_suffix(const Family& family, std::string name);

/// Transposes GPT-2's matrices, to or from the standard layout. A weight with scales is decoded,
/// since they run along its rows.
Checkpoint with_conv1d_transposed(const Model& model);
/// Some schemes store those weights as a linear layer's, and the function above passes over them.
/// This decodes those that `keep` does not pick, and gives them the Hub's shapes again.
Checkpoint with_conv1d_restored(const Model& model, DType dtype, const Selector& keep);

/// From any layout that the family's files, transformers' memory or mlx-lm's folders have. Nothing
/// in the result says that GPT-2's matrices have been transposed, so it is no input for this
/// function.
Model in_standard_layout(const Model& stored);

/// Only takes the stacks of experts apart. MXFP4 stays encoded, in ggml's blocks, and a stack with
/// other scales is decoded.
Checkpoint with_experts_apart(const Model& model);

/// From the standard layout to the one that transformers saves.
Checkpoint in_hub_layout(const Model& standard);

/// How many draft layers a model in the standard layout has.
int draft_layers_in(const Model& standard);

/// The stack of one layer's weights, or of its biases, from a model in the standard layout.
/// Throws if an expert is missing, misshapen or has scales.
engine::StepPtr stack_of(const Model& standard, const StackRow& stack, int layer, bool of_biases);

}  // namespace loadstone::models
