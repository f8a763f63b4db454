#pragma once

#include "models/gguf/pooling.h"
#include "models/model.h"

namespace loadstone::ops {

/// Makes a classifier, or a language model that was trained to rank texts, one that llama.cpp
/// ranks with. `entries` are the model's tensors in GGUF, and `metadata` has its tokenizer and its
/// name. Gives nothing for any other model, and throws for a head that llama.cpp has no use for.
std::optional<models::gguf::Pooling> add_ranking(const models::Model& model,
                                                 engine::Entries& entries, Metadata& metadata);

}  // namespace loadstone::ops
