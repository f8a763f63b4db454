#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "models/tokenizer/vocabulary.h"

// GGUF has no key for an added token that strips the white space beside it. llama.cpp has a rule
// for each of two models instead, and picks one by a word in `general.name`.

namespace loadstone::models::tokenizer {

inline constexpr const char* kModelNameKey = "general.name";

/// The options that llama.cpp gives the vocabulary's tokens in a model of this name.
MatchOptionsById options_by_name(const Vocabulary& vocabulary, std::string_view model_name);

/// The word, if any, with which llama.cpp comes nearest to `vocabulary.match_options`. It warns of
/// the tokens that are still matched otherwise.
std::optional<std::string> choose_name_word(Vocabulary& vocabulary);

}  // namespace loadstone::models::tokenizer
