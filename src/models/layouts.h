#pragma once

#include "models/model.h"

// Files hold one model in several layouts. Tables describe the standard one: the Hub's names, each
// expert by itself, and a row for each output in every matrix. A model here is in transformers'
// convention, and one of no known family is left as it is. The results are lazy views.

namespace loadstone::models {

/// From any layout that the family's files or transformers' memory have. Nothing in the result says
/// that GPT-2's matrices have been transposed, so it is no input for this function.
Model in_standard_layout(const Model& stored);

/// Only takes the stacks of experts apart. MXFP4 stays encoded, in ggml's blocks, and a stack with
/// other scales is decoded.
Checkpoint with_experts_apart(const Model& model);

/// From the standard layout to the one that transformers saves.
Checkpoint in_hub_layout(const Model& standard);

/// How many draft layers a model in the standard layout has.
int draft_layers_in(const Model& standard);

/// The stack of one layer's weights, or of its biases, from a model in the standard layout.
engine::StepPtr stack_of(const Model& standard, const StackRow& stack, int layer, bool of_biases);

}  // namespace loadstone::models
