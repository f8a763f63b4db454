#pragma once

#include "loadstone/checkpoint.h"
#include "loadstone/export.h"

// A whole model of a known family, between transformers' conventions and llama.cpp's.

namespace loadstone::models {

/// A lazy view of a model folder as llama.cpp wants it: its names, norms and order of rows, with
/// the config, the tokenizer and the chat template as metadata. Matrices keep a dtype that
/// llama.cpp runs. Throws for a config or a tokenizer that llama.cpp cannot follow. A model that
/// came through `from_gguf` gets its own metadata back, and one that is in this form already is
/// left as it is.
LOADSTONE_API Checkpoint to_gguf(const Checkpoint& model);

/// The reverse: a lazy view of a GGUF model with transformers' names and values, which has a
/// `config.json` and the tokenizer's files. Those are made when one is asked for or saved, with a
/// warning if they cannot be. Quantised matrices stay in their blocks. It has no metadata.
LOADSTONE_API Checkpoint from_gguf(const Checkpoint& model);

}  // namespace loadstone::models
