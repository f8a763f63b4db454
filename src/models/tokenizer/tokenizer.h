#pragma once

#include <cstdint>

#include "loadstone/checkpoint.h"

namespace loadstone::models::tokenizer {

/// The `tokenizer.*` keys, from the files of a model folder, with `vocab_size` tokens. Throws for
/// a tokenizer with which llama.cpp would give other tokens.
Metadata tokenizer_metadata(const Checkpoint& model, std::int64_t vocab_size);

}  // namespace loadstone::models::tokenizer
