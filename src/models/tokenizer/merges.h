#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "models/tokenizer/text_index.h"
#include "models/tokenizer/vocabulary.h"

// A BPE has one of two orders. With merges, it joins the listed pairs, and the earliest first. With
// scores, as in SentencePiece and tiktoken, it joins any two neighbours that make a token, and
// first those whose token has the highest score.

namespace loadstone::models::tokenizer {

using Merge = std::pair<std::string_view, std::string_view>;

/// From `left right`. Nothing unless those are two tokens.
std::optional<Merge> split_merge(std::string_view text);

/// Sets `vocabulary.merges`. Throws for a token with a space, which GGUF cannot list.
void list_merges(Vocabulary& vocabulary, std::span<const Merge> merges);

/// Sets `Token::is_merged`. Throws for a merge that makes no token.
void mark_merged_tokens(Vocabulary& vocabulary, std::span<const Merge> merges);

/// The same, and it sets scores that join pieces in the order of `merges`. Throws `Unsupported`
/// unless those are all the ways to join two pieces into a third, as in a tokenizer that was made
/// from SentencePiece's.
void score_by_merges(Vocabulary& vocabulary, std::span<const Merge> merges);

/// The reverse: every way to join two normal tokens into a third, in the order of the scores. The
/// merges point into the tokens.
std::vector<Merge> merges_by_scores(const Vocabulary& vocabulary, const TextIndex& index);

/// The normal tokens that `vocabulary.merges` do not make of their own characters. A word that is
/// such a token is the only text for which `ignore_merges` matters.
std::vector<std::string> unmerged_tokens(const Vocabulary& vocabulary);

}  // namespace loadstone::models::tokenizer
