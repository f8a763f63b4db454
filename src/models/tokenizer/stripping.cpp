#include "models/tokenizer/stripping.h"

#include <re2/re2.h>

#include <algorithm>

#include "models/tokenizer/tokenizer.h"

namespace loadstone::models::tokenizer {
namespace {

/// Every added token strips what follows it, but for three. llama.cpp fails to load the model
/// unless it finds those, and `</s>`.
MatchOptionsById phi3_options(const Vocabulary& vocabulary) {
  MatchOptionsById options;
  for (std::int64_t id = 0; id < std::ssize(vocabulary.tokens); ++id) {
    if (vocabulary.tokens[id].is_added()) options[id].rstrip = true;
  }
  for (const char* text : {"<unk>", "<s>", "<|endoftext|>"}) {
    const std::optional<std::int64_t> id = vocabulary.find(text);
    if (!id) return {};
    options.erase(*id);
  }
  return vocabulary.find("</s>") ? options : MatchOptionsById();
}

MatchOptionsById modern_bert_options(const Vocabulary& vocabulary) {
  const std::optional<std::int64_t> id = vocabulary.find("[MASK]");
  return id ? MatchOptionsById{{*id, {.lstrip = true}}} : MatchOptionsById();
}

struct NameRule {
  const char* word;     ///< What a name gains to get the rule.
  const char* pattern;  ///< What llama.cpp looks for.
  MatchOptionsById (*options)(const Vocabulary&);
  bool harms_others;  ///< It changes the chats of a model that only has such a name.
};

/// In the order in which llama.cpp tries them.
constexpr std::array kNameRules{
    NameRule{"phi3", "(?i)phi-?3", phi3_options, true},
    NameRule{"modern-bert", "(?i)modern-bert", modern_bert_options, false},
};

const NameRule* rule_for_name(std::string_view name) {
  const auto found = std::ranges::find_if(kNameRules, [&](const NameRule& rule) {
    return RE2::PartialMatch(std::string(name), RE2(rule.pattern, RE2::Latin1));
  });
  return found == kNameRules.end() ? nullptr : found;
}

/// The tokens that would be matched otherwise with `given` than with their own options.
std::vector<std::string> mismatched_tokens(const Vocabulary& vocabulary, MatchOptionsById given) {
  MatchOptionsById own = vocabulary.match_options;
  for (const auto& [id, options] : given) own.try_emplace(id);
  // These algorithms drop the white space beside an added token anyway.
  const bool drops_spaces = vocabulary.algorithm == Algorithm::WordPiece || vocabulary.trims_spaces;
  std::vector<std::string> texts;
  for (const auto& [id, options] : own) {
    if (drops_spaces ? options.single_word : options != given[id]) {
      texts.push_back(vocabulary.tokens[id].text);
    }
  }
  return texts;
}

}  // namespace

MatchOptionsById options_by_name(const Vocabulary& vocabulary, std::string_view model_name) {
  const NameRule* rule = rule_for_name(model_name);
  return rule != nullptr ? rule->options(vocabulary) : MatchOptionsById();
}

std::optional<std::string> choose_name_word(Vocabulary& vocabulary) {
  std::optional<std::string> word;
  std::vector<std::string> fewest = mismatched_tokens(vocabulary, {});
  for (const NameRule& rule : kNameRules) {
    if (fewest.empty()) break;
    std::vector<std::string> left = mismatched_tokens(vocabulary, rule.options(vocabulary));
    if (left.size() >= fewest.size()) continue;
    fewest = std::move(left);
    word = rule.word;
  }
  if (!fewest.empty()) {
    vocabulary.warn(
        "GGUF cannot hold the lstrip, rstrip or single_word of these tokens, so the text beside "
        "them may get other tokens in llama.cpp: {}",
        listed(fewest, 5));
  }
  return word;
}

void set_model_name(Metadata& metadata, const std::string& name) {
  const auto word = metadata.find(kModelNameKey);
  const NameRule* needed = word == metadata.end() ? nullptr : rule_for_name(word->second.text());
  const NameRule* implied = rule_for_name(name);
  if (implied == needed) {
    metadata[kModelNameKey] = name;
  } else if (implied == nullptr || !implied->harms_others) {
    metadata[kModelNameKey] = needed == nullptr ? name : fmt::format("{} ({})", name, needed->word);
  }
}

}  // namespace loadstone::models::tokenizer
