#include <algorithm>
#include <array>

#include "core/messages.h"
#include "engine/catalog.h"
#include "formats/sets/side_files.h"
#include "models/tokenizer/vocabulary.h"

namespace loadstone::models::tokenizer {
namespace {

using formats::Settings;

/// Some of the tokens at which llama.cpp stops, whatever the file says.
constexpr std::array<std::string_view, 6> kKnownStops{
    "<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|endoftext|>", "<|end_of_text|>", "<end_of_turn>"};

class SpecialTokens {
 public:
  SpecialTokens(Vocabulary& vocabulary, const Checkpoint& model, const Settings& tokenizer_config)
      : vocabulary_(vocabulary),
        model_(model),
        by_text_{tokenizer_config, side_settings(model, "special_tokens_map.json")} {
    const Settings config = side_settings(model, formats::kConfigFile);
    by_id_ = {config, config["text_config"], side_settings(model, "generation_config.json")};
  }

  void find() {
    find_role("bos", "bos", vocabulary_.adds_bos);
    find_role("eos", "eos", vocabulary_.adds_eos);
    find_role("unk", "unknown");
    find_role("pad", "padding");
    for (const Settings& settings : by_text_) {
      for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
        mark_all(settings[key]);
      }
    }
    if (!vocabulary_.ids.contains("eos")) {
      by_text_[0]["eos_token"].refuse("and llama.cpp would stop at a token of its own choice",
                                      ErrorCode::Unsupported);
    }
    if (vocabulary_.adds_bos && !vocabulary_.ids.contains("bos")) {
      by_text_[0]["bos_token"].refuse("and every text is to begin with it");
    }
    if (vocabulary_.ids.contains("unknown") && !vocabulary_.is_byte_level()) {
      vocabulary_.tokens[vocabulary_.ids["unknown"]].type = TokenType::Unknown;
    }
    find_stops();
  }

 private:
  std::optional<std::int64_t> id_of(const Settings& entry) const {
    return vocabulary_.find((entry.is_object() ? entry["content"] : entry).text().value_or(""));
  }

  /// The token that a config names by its text, which transformers then takes as special.
  std::optional<std::int64_t> mark(const Settings& entry) {
    const std::optional<std::int64_t> id = id_of(entry);
    if (id) vocabulary_.add(*id, std::string(vocabulary_.tokens[*id].text), true);
    return id;
  }

  /// Added tokens stay as they are. Such a list may name a line break, and llama.cpp prints no
  /// special token.
  void mark_all(const Settings& entries) {
    const auto mark_if_plain = [&](const Settings& entry) {
      const std::optional<std::int64_t> id = id_of(entry);
      if (id && vocabulary_.tokens[*id].type == TokenType::Normal) mark(entry);
    };
    if (entries.is_object()) {
      for (const std::string& key : entries.keys()) mark_if_plain(entries[key]);
    } else {
      for (const Settings& entry : entries.items()) mark_if_plain(entry);
    }
  }

  /// Configs give one id or a list, and some give -1 for none.
  std::vector<std::int64_t> ids_of(const std::string& role) const {
    std::vector<std::int64_t> ids;
    for (const Settings& settings : by_id_) {
      const Settings entry = settings[role + "_token_id"];
      for (const Settings& each : entry.is_list() ? entry.items() : std::vector{entry}) {
        const std::int64_t id = each.integer(INT32_MIN, INT32_MAX).value_or(-1);
        if (id >= 0 && id < std::ssize(vocabulary_.tokens)) ids.push_back(id);
      }
    }
    return ids;
  }

  /// Where the tokenizer itself adds a token to each text, that one keeps the role.
  void find_role(const std::string& role, const char* in_gguf, bool is_added = false) {
    std::optional<std::int64_t> named = mark(by_text_[0][role + "_token"]);
    if (!named) named = mark(by_text_[1][role + "_token"]);
    if (named && role == "eos") stops_.push_back(*named);
    if (named && !(is_added && vocabulary_.has_template)) vocabulary_.ids[in_gguf] = *named;
    if (const std::vector<std::int64_t> ids = ids_of(role); !ids.empty()) {
      vocabulary_.ids.try_emplace(in_gguf, ids.front());
    }
  }

  /// Beside `eos`, GGUF has two keys for tokens that end a reply.
  void find_stops() {
    std::ranges::copy(ids_of("eos"), std::back_inserter(stops_));
    std::vector<std::int64_t> placed{vocabulary_.ids["eos"]};
    for (const std::int64_t id : stops_) {
      const std::string& text = vocabulary_.tokens[id].text;
      if (std::ranges::count(placed, id) != 0 || std::ranges::count(kKnownStops, text) != 0)
        continue;
      placed.push_back(id);
      if (vocabulary_.ids.try_emplace("eot", id).second) continue;
      if (vocabulary_.ids.try_emplace("eom", id).second) continue;
      engine::Catalog::of(model_).origin().warn(
          {WarningCode::Ignored,
           fmt::format("{}: GGUF holds three of eos_token_id, so llama.cpp may not stop at {}",
                       model_.name(), in_quotes(text))});
    }
  }

  Vocabulary& vocabulary_;
  const Checkpoint& model_;
  std::array<Settings, 2> by_text_;
  std::vector<Settings> by_id_;
  std::vector<std::int64_t> stops_;
};

}  // namespace

void find_special_tokens(Vocabulary& vocabulary, const Checkpoint& model,
                         const Settings& tokenizer_config) {
  SpecialTokens(vocabulary, model, tokenizer_config).find();
}

}  // namespace loadstone::models::tokenizer
