// What `tokenizer.json` does to a text before its model sees it: the normaliser and pre-tokenizer.

#include <re2/re2.h>

#include <algorithm>

#include "models/tokenizer/base64.h"
#include "models/tokenizer/splitters.h"
#include "models/tokenizer/to_gguf/folder.h"
#include "models/tokenizer/to_gguf/steps.h"

namespace loadstone::models::tokenizer {
namespace {

using formats::Settings;

constexpr const char* kPrefixSpaceKey = "add_prefix_space";

/// The pattern of a step that makes a word of each match, and of each stretch between two.
std::string pattern_of(const Settings& step) {
  if (is_step(step, "Digits") && step["individual_digits"].flag().value_or(false))
    return kDigitPattern;
  const bool inverts = step["invert"].flag().value_or(false);
  std::string pattern = step["pattern"]["Regex"].text().value_or("");
  // Keeping the matches alone is the same, for the patterns that match all of any text.
  const bool isolates = inverts ? step["behavior"].text() == "Removed" && pattern.ends_with("|\\s+")
                                : step["behavior"].text() == "Isolated";
  if (!is_step(step, "Split") || pattern.empty() || !isolates) refuse_step(step);
  // DeepSeek's files have the line breaks themselves, and the others have escapes.
  static const RE2 carriage_return("\r");
  static const RE2 line_feed("\n");
  RE2::GlobalReplace(&pattern, carriage_return, R"(\\r)");
  RE2::GlobalReplace(&pattern, line_feed, R"(\\n)");
  return pattern;
}

void read_byte_level(Vocabulary& vocabulary, const Settings& tokenizer, std::vector<Settings> steps,
                     const Folder& folder) {
  vocabulary.algorithm = Algorithm::ByteLevelBpe;
  for (const Settings& step : steps_of(tokenizer["normalizer"], "normalizers")) {
    if (!is_step(step, "NFC"))
      refuse_step(step);  // Qwen's. Nearly all text is in that form already.
  }
  const Settings bytes = steps.back();
  steps.pop_back();
  vocabulary.adds_space = bytes[kPrefixSpaceKey].flag().value_or(true);
  if (vocabulary.adds_space && folder.config[kPrefixSpaceKey].flag().value_or(true)) {
    bytes[kPrefixSpaceKey].refuse("and llama.cpp adds no space to byte-level text",
                                  ErrorCode::Unsupported);
  }
  std::vector<std::string> patterns(steps.size());
  std::ranges::transform(steps, patterns.begin(), pattern_of);
  if (bytes["use_regex"].flag().value_or(true)) patterns.emplace_back(kGpt2Pattern);
  vocabulary.splitter =
      splitter_with(patterns, tokenizer["model"]["ignore_merges"].flag().value_or(false));
  if (vocabulary.splitter != nullptr) return;
  tokenizer["pre_tokenizer"].refuse(
      "and its patterns are none that llama.cpp is known to have: " + listed(patterns),
      ErrorCode::Unsupported);
}

void read_metaspace(Vocabulary& vocabulary, const Settings& step) {
  if (step["replacement"].text() != kSpaceSign) refuse_step(step);
  vocabulary.adds_space |=
      step[kPrefixSpaceKey].flag().value_or(true) && step["prepend_scheme"].text() != "never";
  if (!step["split"].flag().value_or(true)) return;
  for (const Token& token : vocabulary.tokens) {
    if (token.type != TokenType::Normal || token.text.find(kSpaceSign, 1) == std::string::npos) {
      continue;
    }
    step["split"].refuse(
        fmt::format("and llama.cpp would not split {} at its spaces", in_quotes(token.text)),
        ErrorCode::Unsupported);
  }
}

void read_sentencepiece_style(Vocabulary& vocabulary, const Settings& tokenizer,
                              const std::vector<Settings>& steps) {
  bool replaces_spaces = false;
  for (const Settings& step : steps_of(tokenizer["normalizer"], "normalizers")) {
    if (is_step(step, "Prepend") && step["prepend"].text() == kSpaceSign &&
        !vocabulary.adds_space) {
      vocabulary.adds_space = true;
    } else if (is_step(step, "Replace") && step["pattern"]["String"].text() == " " &&
               step["content"].text() == kSpaceSign) {
      replaces_spaces = true;
    } else {
      refuse_step(step);
    }
  }
  for (const Settings& step : steps) {
    if (is_step(step, "Metaspace")) {
      read_metaspace(vocabulary, step);
      replaces_spaces = true;
    } else if (!replaces_spaces || !is_step(step, "Split") ||
               step["pattern"]["String"].text() != " " || step["invert"].flag().value_or(false)) {
      refuse_step(step);  // Gemma splits at spaces when none is left.
    }
  }
  const Settings model = tokenizer["model"];
  if (!replaces_spaces) {
    tokenizer["pre_tokenizer"].refuse("so it is neither byte-level nor SentencePiece's",
                                      ErrorCode::Unsupported);
  }
  if (!model["byte_fallback"].flag().value_or(false)) {
    model["byte_fallback"].refuse("and llama.cpp always falls back on bytes",
                                  ErrorCode::Unsupported);
  }
  if (model["ignore_merges"].flag().value_or(false)) {
    model["ignore_merges"].refuse("and llama.cpp always merges pieces", ErrorCode::Unsupported);
  }
}

void read_bert_normalizer(Vocabulary& vocabulary, const Settings& step) {
  const bool lowercases = step["lowercase"].flag().value_or(true);
  vocabulary.lowercases |= lowercases;
  vocabulary.strips_accents |= step["strip_accents"].flag().value_or(lowercases);
  if (!step["handle_chinese_chars"].flag().value_or(true)) {
    vocabulary.warn("handle_chinese_chars is false, and llama.cpp makes a word of each ideograph");
  }
}

void read_word_piece_steps(Vocabulary& vocabulary, const Settings& tokenizer,
                           const std::vector<Settings>& steps) {
  vocabulary.lowercases = vocabulary.strips_accents = false;
  for (const Settings& step : steps_of(tokenizer["normalizer"], "normalizers")) {
    if (is_step(step, "BertNormalizer")) {
      read_bert_normalizer(vocabulary, step);
    } else if (is_step(step, "Lowercase")) {
      vocabulary.lowercases = true;
    } else if (is_step(step, "StripAccents")) {
      vocabulary.strips_accents = true;
    } else if (!is_step(step, "NFD")) {
      refuse_step(step);
    }
  }
  if (steps.size() != 1 || !is_step(steps.front(), "BertPreTokenizer")) {
    tokenizer["pre_tokenizer"].refuse("and llama.cpp cuts a WordPiece's text as BERT does",
                                      ErrorCode::Unsupported);
  }
}

/// Whether the step is one of the ways to write SentencePiece's `remove_extra_whitespaces`.
bool trims_spaces(const Settings& step) {
  if (is_step(step, "Replace")) {
    return step["pattern"]["Regex"].text() == " {2,}" &&
           (step["content"].text() == " " || step["content"].text() == kSpaceSign);
  }
  if (is_step(step, "Split")) {
    return step["pattern"]["String"].text() == " " && step["behavior"].text() == "Removed" &&
           !step["invert"].flag().value_or(false);
  }
  return is_step(step, "WhitespaceSplit") || is_step(step, "Strip");
}

void read_unigram_steps(Vocabulary& vocabulary, const Settings& tokenizer,
                        const std::vector<Settings>& steps) {
  for (const Settings& step : steps_of(tokenizer["normalizer"], "normalizers")) {
    if (is_step(step, "Precompiled") && vocabulary.character_map.empty()) {
      std::optional<std::string> map =
          from_base64(step["precompiled_charsmap"].text().value_or(""));
      if (!map) step["precompiled_charsmap"].refuse("which is not base64");
      vocabulary.character_map = std::move(*map);
    } else if (trims_spaces(step)) {
      vocabulary.trims_spaces = true;
    } else {
      refuse_step(step);
    }
  }
  if (steps.empty() || !is_step(steps.back(), "Metaspace")) {
    tokenizer["pre_tokenizer"].refuse("and llama.cpp marks a Unigram's spaces as Metaspace does",
                                      ErrorCode::Unsupported);
  }
  for (const Settings& step : std::span(steps).first(steps.size() - 1)) {
    if (!trims_spaces(step)) refuse_step(step);
    vocabulary.trims_spaces = true;
  }
  read_metaspace(vocabulary, steps.back());
}

}  // namespace

void read_pipeline(Vocabulary& vocabulary, const Settings& tokenizer, const Folder& folder) {
  const std::vector<Settings> steps = steps_of(tokenizer["pre_tokenizer"], "pretokenizers");
  if (vocabulary.algorithm == Algorithm::WordPiece) {
    return read_word_piece_steps(vocabulary, tokenizer, steps);
  }
  if (vocabulary.algorithm == Algorithm::Unigram) {
    read_unigram_steps(vocabulary, tokenizer, steps);
  } else if (!steps.empty() && is_step(steps.back(), "ByteLevel")) {
    read_byte_level(vocabulary, tokenizer, steps, folder);
  } else {
    read_sentencepiece_style(vocabulary, tokenizer, steps);
  }
  let_config_win(vocabulary, folder, kPrefixSpaceKey, vocabulary.adds_space);
}

}  // namespace loadstone::models::tokenizer
