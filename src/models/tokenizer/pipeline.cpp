#include "models/tokenizer/pipeline.h"

#include <algorithm>

#include "core/messages.h"

namespace loadstone::models::tokenizer {
namespace {

using formats::Settings;

/// One of llama.cpp's ways to cut text into words, with the patterns as `tokenizer.json` has them.
struct Splitter {
  std::string_view name;
  std::vector<std::string> patterns;
  bool ignores_merges = false;  ///< A word that is a token is taken whole.
};

constexpr const char* kDigit = R"(\p{N})";
constexpr const char* kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

std::string gpt4_words(std::string_view number) {
  return std::string(R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)")
      .append(number)
      .append(R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)");
}

const std::vector<Splitter>& splitters() {
  static const std::vector<Splitter> table{
      {"gpt-2", {kGpt2Words}},
      {"smollm", {kDigit, kGpt2Words}},
      {"qwen2", {gpt4_words(kDigit)}},
      {"llama-bpe", {gpt4_words(R"(\p{N}{1,3})")}, true},
      {"dbrx", {gpt4_words(R"(\p{N}{1,3})")}},
      {"deepseek-coder",
       {"[\r\n]", R"(\s?\p{L}+)", R"(\s?\p{P}+)", "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+",
        kDigit}},
  };
  return table;
}

[[noreturn]] void refuse_step(const Settings& step) {
  step.refuse("and llama.cpp takes no such step", ErrorCode::Unsupported);
}

/// The steps of a `Sequence` with its list under `key`, or the one step, or none.
std::vector<Settings> steps_of(const Settings& stage, std::string_view key) {
  if (!stage.is_set()) return {};
  if (stage["type"].text() != "Sequence") return {stage};
  std::vector<Settings> all;
  for (const Settings& item : stage[key].items()) {
    for (Settings& step : steps_of(item, key)) all.push_back(std::move(step));
  }
  return all;
}

bool is(const Settings& step, std::string_view type) { return step["type"].text() == type; }

/// The pattern of a step that makes a word of each match, and of each stretch between two.
std::string pattern_of(const Settings& step) {
  if (is(step, "Digits") && step["individual_digits"].flag().value_or(false)) return kDigit;
  const bool inverts = step["invert"].flag().value_or(false);
  const std::string pattern = step["pattern"]["Regex"].text().value_or("");
  // Keeping the matches alone is the same, for the patterns that match all of any text.
  const bool isolates = inverts ? step["behavior"].text() == "Removed" && pattern.ends_with("|\\s+")
                                : step["behavior"].text() == "Isolated";
  if (!is(step, "Split") || pattern.empty() || !isolates) refuse_step(step);
  return pattern;
}

void read_byte_level(Vocabulary& vocabulary, const Settings& tokenizer,
                     std::vector<Settings> steps) {
  for (const Settings& step : steps_of(tokenizer["normalizer"], "normalizers")) {
    if (!is(step, "NFC")) refuse_step(step);  // Qwen's. Nearly all text is in that form already.
  }
  const Settings bytes = steps.back();
  steps.pop_back();
  if (bytes["add_prefix_space"].flag().value_or(true)) {
    bytes["add_prefix_space"].refuse("and llama.cpp adds no space to byte-level text",
                                     ErrorCode::Unsupported);
  }
  std::vector<std::string> patterns(steps.size());
  std::ranges::transform(steps, patterns.begin(), pattern_of);
  if (bytes["use_regex"].flag().value_or(true)) patterns.emplace_back(kGpt2Words);

  const Settings ignores_merges = tokenizer["model"]["ignore_merges"];
  for (const Splitter& each : splitters()) {
    if (each.patterns == patterns && each.ignores_merges == ignores_merges.flag().value_or(false)) {
      vocabulary.splitter = each.name;
      return;
    }
  }
  if (std::ranges::count(splitters(), patterns, &Splitter::patterns) != 0) {
    ignores_merges.refuse("and llama.cpp always merges after these patterns",
                          ErrorCode::Unsupported);
  }
  tokenizer["pre_tokenizer"].refuse(
      "and its patterns are none that llama.cpp is known to have: " + listed(patterns),
      ErrorCode::Unsupported);
}

void read_metaspace(Vocabulary& vocabulary, const Settings& step) {
  if (step["replacement"].text() != kSpaceSign) refuse_step(step);
  vocabulary.adds_space |=
      step["add_prefix_space"].flag().value_or(true) && step["prepend_scheme"].text() != "never";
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
    if (is(step, "Prepend") && step["prepend"].text() == kSpaceSign && !vocabulary.adds_space) {
      vocabulary.adds_space = true;
    } else if (is(step, "Replace") && step["pattern"]["String"].text() == " " &&
               step["content"].text() == kSpaceSign) {
      replaces_spaces = true;
    } else {
      refuse_step(step);
    }
  }
  for (const Settings& step : steps) {
    if (is(step, "Metaspace")) {
      read_metaspace(vocabulary, step);
      replaces_spaces = true;
    } else if (!replaces_spaces || !is(step, "Split") || step["pattern"]["String"].text() != " " ||
               step["invert"].flag().value_or(false)) {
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

void read_template(Vocabulary& vocabulary, const Settings& step) {
  vocabulary.has_template = true;
  std::vector<Settings> parts = step["single"].items();
  const auto take = [&](std::vector<Settings>::iterator part, const char* role, bool& is_added) {
    const std::optional<std::string> name = (*part)["SpecialToken"]["id"].text();
    if (!name || is_added) return;
    const std::vector<Settings> ids = step["special_tokens"][*name]["ids"].items();
    if (ids.size() != 1 || !ids[0].is_set()) return;
    vocabulary.ids[role] = *ids[0].integer(0, std::ssize(vocabulary.tokens) - 1);
    is_added = true;
    parts.erase(part);
  };
  if (parts.size() > 1) take(parts.begin(), "bos", vocabulary.adds_bos);
  if (parts.size() > 1) take(parts.end() - 1, "eos", vocabulary.adds_eos);
  if (parts.size() != 1 || !parts[0]["Sequence"].is_set()) {
    step["single"].refuse("and llama.cpp adds at most one token at each end",
                          ErrorCode::Unsupported);
  }
}

}  // namespace

void read_pipeline(Vocabulary& vocabulary, const Settings& tokenizer) {
  const std::vector<Settings> steps = steps_of(tokenizer["pre_tokenizer"], "pretokenizers");
  if (!steps.empty() && is(steps.back(), "ByteLevel")) {
    read_byte_level(vocabulary, tokenizer, steps);
  } else {
    read_sentencepiece_style(vocabulary, tokenizer, steps);
  }
  for (const Settings& step : steps_of(tokenizer["post_processor"], "processors")) {
    if (is(step, "TemplateProcessing")) {
      read_template(vocabulary, step);
    } else if (!is(step, "ByteLevel")) {  // That one changes offsets alone.
      refuse_step(step);
    }
  }
}

}  // namespace loadstone::models::tokenizer
