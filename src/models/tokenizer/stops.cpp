#include "models/tokenizer/stops.h"

#include <algorithm>
#include <map>

namespace loadstone::models::tokenizer {
namespace {

struct KnownStop {
  std::string_view text;
  StopText meaning;
  std::string_view unless{};  ///< It is no stop in a vocabulary that has this one.
};

constexpr auto kKnownStops = std::to_array<KnownStop>({
    {"<|eot_id|>", StopText::Implied},
    {"<|eom_id|>", StopText::Implied},
    {"<|im_end|>", StopText::Implied},
    {"<|endoftext|>", StopText::Implied},
    {"<|end_of_text|>", StopText::Implied},
    {"<end_of_turn>", StopText::Implied},
    {"</s>", StopText::Reply, "<|tool_response>"},  // An HTML tag in Gemma 4.
    {"<|end|>", StopText::Reply, "<|call|>"},       // It ends one message of several in gpt-oss.
    {"<|return|>", StopText::Reply},
    {"<|call|>", StopText::Reply},
    {"<|calls|>", StopText::Reply},
    {"<|flush|>", StopText::Reply},
    {"<EOT>", StopText::Reply},
    {"_<EOT>", StopText::Reply},
    {"[EOT]", StopText::Reply},
    {"[EOS]", StopText::Reply},
    {"<end_of_utterance>", StopText::Reply},
    {"<eos>", StopText::Reply},
    {"<turn|>", StopText::Reply},
    {"<|tool_response>", StopText::Reply},
    {"<\uff5cend\u2581of\u2581sentence\uff5c>", StopText::Reply},
    {"<|fim_pad|>", StopText::Infill},
    {"<fim-pad>", StopText::Infill},
    {"<fim_pad>", StopText::Infill},
    {"<PAD>", StopText::Infill},
    {"[PAD]", StopText::Infill},
    {"<|fim_repo|>", StopText::Infill},
    {"<|repo_name|>", StopText::Infill},
    {"<fim-repo>", StopText::Infill},
    {"<REPO>", StopText::Infill},
    {"<reponame>", StopText::Infill},
    {"<|file_sep|>", StopText::Infill},
});

const KnownStop* known_stop(std::string_view text) {
  // Every token of a vocabulary comes here, and few end in a bracket.
  if (!text.ends_with('>') && !text.ends_with(']')) return nullptr;
  const auto found = std::ranges::find(kKnownStops, text, &KnownStop::text);
  return found == kKnownStops.end() ? nullptr : found;
}

}  // namespace

Warning stop_without_key(std::string_view model, std::string_view token) {
  return {WarningCode::Ignored,
          fmt::format("{}: GGUF holds three of eos_token_id, so llama.cpp may not stop at {}",
                      model, in_quotes(token))};
}

StopText stop_text(std::string_view text) {
  const KnownStop* stop = known_stop(text);
  return stop != nullptr ? stop->meaning : StopText::None;
}

std::vector<std::int64_t> stops_by_text(const std::vector<Token>& tokens) {
  std::map<std::string_view, std::int64_t> found;
  for (std::int64_t id = 0; id < std::ssize(tokens); ++id) {
    if (const KnownStop* stop = known_stop(tokens[id].text)) found.emplace(stop->text, id);
  }
  std::vector<std::int64_t> ids;
  for (const KnownStop& stop : kKnownStops) {
    if (found.contains(stop.text) && !found.contains(stop.unless)) ids.push_back(found[stop.text]);
  }
  return ids;
}

}  // namespace loadstone::models::tokenizer
