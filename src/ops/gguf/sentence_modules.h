#pragma once

#include "formats/contents.h"
#include "models/gguf/pooling.h"
#include "models/model.h"

// sentence-transformers lists in `modules.json` what follows the model: a pooling, perhaps dense
// layers, and perhaps a scaling to length 1. Each module has a folder.

namespace loadstone::ops {

struct SentenceModules {
  models::gguf::Pooling pooling{};
  std::vector<Tensor> dense_weights{};
};

/// Warns of a module that llama.cpp cannot apply, and leaves out those from there on.
SentenceModules read_sentence_modules(const models::Model& model);

/// The reverse, for a GGUF model that pools. It adds the dense layers' names to `spent_tensors`.
formats::MadeFiles sentence_module_files(const Checkpoint& model,
                                         const models::Hyperparameters& sizes,
                                         const models::gguf::Pooling& pooling,
                                         std::vector<std::string>& spent_tensors);

}  // namespace loadstone::ops
