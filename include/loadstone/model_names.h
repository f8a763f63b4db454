#pragma once

#include <string>
#include <vector>

#include "loadstone/checkpoint.h"
#include "loadstone/export.h"

namespace loadstone::models {

/// A lazy view that also has the model's tensors under these names, which are those of a model in
/// memory, such as one of transformers. It serves `Checkpoint::load_into`.
///
/// A name that the checkpoint has keeps its tensor. Any other is found through the prefixes and
/// the wrappers that differ. For a known family, its table also tells renamed modules and a tied
/// head, experts are stacked or taken apart, and a GGUF file or a folder of mlx-lm gives
/// transformers' values. The norms and convolutions of such a folder then do so under any name.
/// Experts with scales are decoded to F32 where they are stacked or taken apart.
///
/// A name that stands for nothing is left out. Throws `DuplicateName` if a name could mean several
/// tensors, or if several would mean one.
LOADSTONE_API Checkpoint with_names(const Checkpoint& model, const std::vector<std::string>& names);

}  // namespace loadstone::models
