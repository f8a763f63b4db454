// The tokens that `tokenizer.json` puts around a text. llama.cpp has one for each end, and a
// separator between the two texts of a pair.

#include <algorithm>

#include "models/tokenizer/to_gguf/folder.h"
#include "models/tokenizer/to_gguf/steps.h"

namespace loadstone::models::tokenizer {
namespace {

using formats::Settings;

std::int64_t processor_id(const Vocabulary& vocabulary, const Settings& id) {
  if (!id.is_set()) id.refuse("and a token needs an id");
  return *id.integer(0, std::ssize(vocabulary.tokens) - 1);
}

/// The ids that a template puts before its first text, after that, and so on.
std::vector<std::vector<std::int64_t>> ids_around_texts(const Vocabulary& vocabulary,
                                                        const Settings& step, const char* key) {
  std::vector<std::vector<std::int64_t>> gaps(1);
  for (const Settings& part : step[key].items()) {
    if (part["Sequence"].is_set()) {
      gaps.emplace_back();
      continue;
    }
    const Settings token = step["special_tokens"][part["SpecialToken"]["id"].text().value_or("")];
    if (!token.is_set()) part.refuse("which is none of special_tokens");
    for (const Settings& id : token["ids"].items()) {
      gaps.back().push_back(processor_id(vocabulary, id));
    }
  }
  return gaps;
}

void add_at_one_end(Vocabulary& vocabulary, const std::vector<std::int64_t>& ids, const Role& role,
                    bool& is_added) {
  if (ids.empty()) return;
  if (ids.size() == 1 && !is_added) {
    vocabulary.ids[role.in_gguf] = ids.front();
    is_added = true;
    return;
  }
  // Half of GLM-4's `[gMASK]<sop>` would be no nearer, and its chat template has both.
  std::vector<std::string> texts(ids.size());
  std::ranges::transform(ids, texts.begin(), [&](auto id) { return vocabulary.tokens[id].text; });
  vocabulary.warn("llama.cpp adds at most one token at each end, so a prompt must bring these: {}",
                  listed(texts));
}

void read_template(Vocabulary& vocabulary, const Settings& step) {
  const auto single = ids_around_texts(vocabulary, step, "single");
  if (single.size() != 2) {
    step["single"].refuse("and llama.cpp gives each text once", ErrorCode::Unsupported);
  }
  add_at_one_end(vocabulary, single.front(), kBos, vocabulary.adds_bos);
  add_at_one_end(vocabulary, single.back(), kEos, vocabulary.adds_eos);
  if (!vocabulary.adds_eos) return;
  const auto pair = ids_around_texts(vocabulary, step, "pair");
  vocabulary.adds_separator =
      pair.size() == 3 && pair[1] == std::vector(2, *vocabulary.id_of(kEos));
}

/// `BertProcessing` and `RobertaProcessing` give each token as its text and its id.
void read_encoder_processor(Vocabulary& vocabulary, const Settings& step) {
  const auto id_of = [&](const Role& role) {
    const std::vector<Settings> token = step[role.in_folder].items();
    if (token.size() != 2) step[role.in_folder].refuse("not a token and its id");
    return processor_id(vocabulary, token.back());
  };
  add_at_one_end(vocabulary, {id_of(kClassifier)}, kBos, vocabulary.adds_bos);
  add_at_one_end(vocabulary, {id_of(kSeparator)}, kEos, vocabulary.adds_eos);
  vocabulary.ids[kSeparator.in_gguf] = id_of(kSeparator);
  vocabulary.adds_separator = is_step(step, "RobertaProcessing");
}

}  // namespace

void read_post_processor(Vocabulary& vocabulary, const Settings& tokenizer) {
  for (const Settings& step : steps_of(tokenizer["post_processor"], "processors")) {
    if (is_step(step, "ByteLevel")) continue;  // It changes offsets alone.
    vocabulary.has_template = true;
    if (is_step(step, "TemplateProcessing")) {
      read_template(vocabulary, step);
    } else if (is_step(step, "BertProcessing") || is_step(step, "RobertaProcessing")) {
      read_encoder_processor(vocabulary, step);
    } else {
      refuse_step(step);
    }
  }
}

}  // namespace loadstone::models::tokenizer
