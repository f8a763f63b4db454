#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "models/tokenizer/vocabulary.h"

// SentencePiece joins any two neighbours that make a piece, and first those whose piece has the
// highest score. So does llama.cpp.

namespace loadstone::models::tokenizer {

using Merge = std::pair<std::string_view, std::string_view>;

/// Nothing if the folder has no `tokenizer.model`.
std::optional<Vocabulary> read_tokenizer_model(const Checkpoint& model, std::int64_t vocab_size);

/// Takes the scores of the folder's `tokenizer.model`, if it has one with the same pieces.
bool copy_scores(Vocabulary& vocabulary, const Checkpoint& model);

/// Sets scores that join pieces in the order of `merges`. Throws unless those are all the ways to
/// join two pieces into a third, as they are in a tokenizer that was made from SentencePiece's.
void score_by_merges(Vocabulary& vocabulary, std::span<const Merge> merges);

/// Marks `<0x00>` to `<0xFF>` as bytes. Throws if one is missing.
void find_byte_tokens(Vocabulary& vocabulary);

}  // namespace loadstone::models::tokenizer
