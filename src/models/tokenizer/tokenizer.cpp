#include "models/tokenizer/tokenizer.h"

#include <re2/re2.h>

#include <algorithm>
#include <charconv>

#include "core/messages.h"
#include "engine/catalog.h"
#include "models/tokenizer/sentencepiece.h"

namespace loadstone::models::tokenizer {
namespace {

using formats::Settings;

/// With `may_rename`, an added token replaces the piece that has its id.
void add_configured_tokens(Vocabulary& vocabulary, const Settings& tokens, bool may_rename) {
  for (const std::string& key : tokens.keys()) {
    std::uint32_t id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc{} || *end != '\0') tokens[key].refuse("and its key is no id");
    if (may_rename && id < vocabulary.tokens.size()) vocabulary.tokens[id].text.clear();
    vocabulary.add(id, tokens[key]);
  }
}

/// Beside SentencePiece's own file, the configs say what `tokenizer.json` otherwise does.
void complete_tokenizer_model(Vocabulary& vocabulary, const Checkpoint& model,
                              const Settings& config) {
  vocabulary.adds_space = config["add_prefix_space"].flag().value_or(vocabulary.adds_space);
  vocabulary.adds_bos = config["add_bos_token"].flag().value_or(vocabulary.ids.contains("bos"));
  vocabulary.adds_eos = config["add_eos_token"].flag().value_or(false);
  add_configured_tokens(vocabulary, config["added_tokens_decoder"], true);
  if (config["added_tokens_decoder"].exists()) return;
  const Settings added = side_settings(model, "added_tokens.json");
  for (const std::string& text : added.keys()) {
    if (const auto id = added[text].integer(0, INT32_MAX)) vocabulary.add(*id, text, false);
  }
}

Vocabulary read_vocabulary(const Checkpoint& model, std::int64_t vocab_size,
                           const Settings& config) {
  std::optional<Vocabulary> vocabulary = read_tokenizer_json(model, vocab_size);
  if (vocabulary) {
    add_configured_tokens(*vocabulary, config["added_tokens_decoder"], false);
    return std::move(*vocabulary);
  }
  vocabulary = read_tokenizer_model(model, vocab_size);
  if (!vocabulary) {
    fail(ErrorCode::FileNotFound,
         "{}: it has neither tokenizer.json nor tokenizer.model, and llama.cpp runs no model "
         "without its tokenizer; add one",
         model.name());
  }
  complete_tokenizer_model(*vocabulary, model, config);
  return std::move(*vocabulary);
}

/// llama.cpp matches added tokens before it marks spaces, and prints them as they stand.
void spell_added_piece(Token& token) {
  static const RE2 space_sign{std::string(kSpaceSign)};
  if (token.text.find(kSpaceSign) == std::string::npos) return;
  if (!token.is_literal) {
    RE2::GlobalReplace(&token.text, space_sign, " ");
  } else if (token.is_merged) {
    token.type = TokenType::Normal;  // Gemma's runs of spaces.
  }
}

/// llama.cpp wants a distinct text for each row.
void spell_for_llama_cpp(Vocabulary& vocabulary) {
  std::vector<std::pair<std::size_t, std::string_view>> texts;  // Hashes sort faster than texts.
  texts.reserve(vocabulary.tokens.size());
  for (Token& token : vocabulary.tokens) {
    if (token.text.empty()) token = {fmt::format("[PAD{}]", texts.size())};
    if (token.type == TokenType::UserDefined && !vocabulary.is_byte_level()) {
      spell_added_piece(token);
    }
    texts.emplace_back(std::hash<std::string>()(token.text), token.text);
  }
  std::ranges::sort(texts);
  if (const auto twice = std::ranges::adjacent_find(texts); twice != texts.end()) {
    fail(ErrorCode::Unsupported, "{}: the token {} has two ids, and llama.cpp allows one",
         vocabulary.file, in_quotes(twice->second));
  }
}

template <class Part>
MetadataValue column(std::vector<Token>& tokens, Part part) {
  MetadataValue::List list;
  list.reserve(tokens.size());
  for (Token& token : tokens) list.emplace_back(part(token));
  return list;
}

Metadata keys_of(Vocabulary vocabulary) {
  Metadata metadata;
  const auto set = [&](const std::string& key, MetadataValue value) {
    metadata["tokenizer.ggml." + key] = std::move(value);
  };
  std::vector<Token>& tokens = vocabulary.tokens;
  set("tokens", column(tokens, [](Token& token) { return std::move(token.text); }));
  set("token_type",
      column(tokens, [](const Token& token) { return static_cast<std::int32_t>(token.type); }));
  if (vocabulary.is_byte_level()) {
    set("model", "gpt2");
    set("pre", vocabulary.splitter);
    set("merges", vocabulary.merges.empty() ? MetadataValue::empty_list_of("")
                                            : MetadataValue(std::move(vocabulary.merges)));
  } else {
    set("model", "llama");
    set("pre", "default");
    set("scores", column(tokens, [](const Token& token) { return token.score; }));
    set("add_space_prefix", vocabulary.adds_space);
  }
  set("add_bos_token", vocabulary.adds_bos);
  set("add_eos_token", vocabulary.adds_eos);
  for (const auto& [role, id] : vocabulary.ids) {
    set(role + "_token_id", static_cast<std::uint32_t>(id));
  }
  return metadata;
}

}  // namespace

Metadata tokenizer_metadata(const Checkpoint& model, std::int64_t vocab_size) {
  const engine::Origin& origin = engine::Catalog::of(model).origin();
  check_limit(model.name(), "the size in bytes of its tokens' metadata",
              3 * vocab_size * sizeof(MetadataValue), origin.description.limits.metadata_bytes,
              "metadata_bytes");
  const Settings config = side_settings(model, "tokenizer_config.json");
  Vocabulary vocabulary = read_vocabulary(model, vocab_size, config);
  find_special_tokens(vocabulary, model, config);
  spell_for_llama_cpp(vocabulary);
  if (!vocabulary.beyond_the_model.empty()) {
    origin.warn({WarningCode::Ignored,
                 fmt::format("{}: the model has no row for these added tokens, so they are left "
                             "out: {}",
                             vocabulary.file, listed(vocabulary.beyond_the_model))});
  }
  Metadata metadata = keys_of(std::move(vocabulary));
  metadata.merge(chat_templates(model, config));
  return metadata;
}

}  // namespace loadstone::models::tokenizer
