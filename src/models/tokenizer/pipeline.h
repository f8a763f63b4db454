#pragma once

#include "models/tokenizer/vocabulary.h"

namespace loadstone::models::tokenizer {

/// Reads what `tokenizer.json` does before and after its merges, into a vocabulary that has its
/// tokens. Throws for a step that llama.cpp does not take.
void read_pipeline(Vocabulary& vocabulary, const formats::Settings& tokenizer);

}  // namespace loadstone::models::tokenizer
