// From a folder's tokenizer, whichever files hold it, to GGUF's keys.

#include <re2/re2.h>

#include <algorithm>

#include "engine/catalog.h"
#include "models/tokenizer/chat_templates.h"
#include "models/tokenizer/splitters.h"
#include "models/tokenizer/stripping.h"
#include "models/tokenizer/text_index.h"
#include "models/tokenizer/to_gguf/folder.h"
#include "models/tokenizer/tokenizer.h"

namespace loadstone::models::tokenizer {
namespace {

/// Warns of what llama.cpp does to every text with this algorithm, whatever the keys say.
void warn_of_fixed_steps(Vocabulary& vocabulary) {
  const auto expect = [&](bool holds, const char* step) {
    if (!holds) vocabulary.warn("unlike this tokenizer, llama.cpp {}", step);
  };
  switch (vocabulary.algorithm) {
    case Algorithm::SentencePiece:
      break;
    case Algorithm::ByteLevelBpe:
      expect(!vocabulary.adds_space, "adds no space before byte-level text");
      break;
    case Algorithm::CharacterBpe:
      expect(vocabulary.adds_bos, "begins every text with BOS");
      break;
    case Algorithm::WordPiece:
      expect(vocabulary.adds_bos && vocabulary.adds_eos, "adds [CLS] and [SEP] to every text");
      expect(vocabulary.lowercases && vocabulary.strips_accents,
             "lowers the case and strips the accents of every text, unless it is new enough to "
             "read tokenizer.ggml.normalizer.lowercase");
      break;
    case Algorithm::Unigram:
      expect(vocabulary.adds_space || !vocabulary.trims_spaces, "adds a space before every text");
      break;
  }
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

/// GGUF marks the pieces that begin a word, and a folder marks the others.
void spell_word_piece(Token& token) {
  if (token.text.starts_with(kInnerPieceMark) && token.text != kInnerPieceMark) {
    token.text.erase(0, kInnerPieceMark.size());
  } else {
    token.text.insert(0, kSpaceSign);
  }
}

/// A word that was added to a WordPiece may now be spelled as an inner piece is, as `ing` and
/// `##ing` are. It becomes a piece that begins a word.
void respell_added_words(std::vector<Token>& tokens) {
  const TextIndex index(tokens);
  for (const std::uint32_t id : index.repeats()) {
    if (tokens[id].type != TokenType::UserDefined) continue;
    tokens[id] = {.text = std::string(kSpaceSign) + tokens[id].text, .type = TokenType::Normal};
  }
}

/// llama.cpp's parser of Gemma 4's replies must see these, and is shown no control token.
constexpr std::array<std::string_view, 7> kGemma4Markup{
    "<|channel>",       "<channel|>",       "<|tool_call>", "<tool_call|>",
    "<|tool_response>", "<tool_response|>", "<|\"|>"};

void spell_for_llama_cpp(Vocabulary& vocabulary) {
  constexpr float kFillerScore = -1e4F;  // A Unigram would otherwise match the filler's text.
  const Algorithm algorithm = vocabulary.algorithm;
  for (std::size_t id = 0; id < vocabulary.tokens.size(); ++id) {
    Token& token = vocabulary.tokens[id];
    if (token.text.empty()) {
      token = {filler_text(id), algorithm == Algorithm::Unigram ? kFillerScore : 0};
    } else if (algorithm == Algorithm::WordPiece) {
      if (token.type == TokenType::Normal) spell_word_piece(token);
    } else if (token.type == TokenType::UserDefined && algorithm != Algorithm::ByteLevelBpe) {
      spell_added_piece(token);
    } else if (token.type == TokenType::Control && algorithm == Algorithm::CharacterBpe &&
               std::ranges::count(kGemma4Markup, token.text) != 0) {
      token.type = TokenType::UserDefined;
    }
  }
  if (algorithm == Algorithm::WordPiece) respell_added_words(vocabulary.tokens);
  require_distinct_texts(vocabulary, TextIndex(vocabulary.tokens));
}

template <class Items, class Part>
MetadataValue column(Items& items, Part part) {
  MetadataValue::List list;
  list.reserve(items.size());
  for (auto& item : items) list.emplace_back(part(item));
  return list;
}

/// This takes the tokens' texts away.
Metadata keys_of(Vocabulary& vocabulary) {
  Metadata metadata;
  const auto set = [&](const std::string& key, MetadataValue value) {
    metadata[std::string(kKeyPrefix) + key] = std::move(value);
  };
  std::vector<Token>& tokens = vocabulary.tokens;
  const Algorithm algorithm = vocabulary.algorithm;
  set("model", kAlgorithmNames.at(static_cast<std::size_t>(algorithm)));
  set("tokens", column(tokens, [](Token& token) { return std::move(token.text); }));
  set("token_type",
      column(tokens, [](const Token& token) { return static_cast<std::int32_t>(token.type); }));
  if (algorithm == Algorithm::ByteLevelBpe || algorithm == Algorithm::CharacterBpe) {
    set("merges", vocabulary.merges);
    if (vocabulary.splitter != nullptr) set("pre", vocabulary.splitter->names.front());
  } else {
    set("pre", "default");
  }
  if (algorithm == Algorithm::SentencePiece || algorithm == Algorithm::Unigram) {
    set("scores", column(tokens, [](const Token& token) { return token.score; }));
    set("add_space_prefix", vocabulary.adds_space);
  }
  if (algorithm == Algorithm::Unigram) set("remove_extra_whitespaces", vocabulary.trims_spaces);
  if (!vocabulary.character_map.empty()) {
    set("precompiled_charsmap", column(vocabulary.character_map,
                                       [](char byte) { return static_cast<std::uint8_t>(byte); }));
  }
  if (algorithm == Algorithm::WordPiece) {
    set("normalizer.lowercase", vocabulary.lowercases);
    set("normalizer.strip_accents", vocabulary.strips_accents);
  }
  set("add_bos_token", vocabulary.adds_bos);
  set("add_eos_token", vocabulary.adds_eos);
  if (vocabulary.id_of(kSeparator)) set("add_sep_token", vocabulary.adds_separator);
  for (const auto& [role, id] : vocabulary.ids) {
    set(role + "_token_id", static_cast<std::uint32_t>(id));
  }
  return metadata;
}

}  // namespace

Vocabulary read_vocabulary(const Folder& folder) {
  for (const auto read : {read_tokenizer_json, read_tokenizer_model, read_xlm_roberta_model,
                          read_vocab_json, read_vocab_txt, read_tiktoken_model}) {
    if (std::optional<Vocabulary> vocabulary = read(folder)) return std::move(*vocabulary);
  }
  fail(ErrorCode::FileNotFound,
       "{}: it has neither tokenizer.json nor tokenizer.model, nor an older tokenizer's files, and "
       "llama.cpp runs no model without its tokenizer; give one as --tokenizer",
       folder.model.name());
}

Metadata tokenizer_metadata(const Checkpoint& model, std::int64_t vocab_size) {
  const engine::Origin& origin = engine::Catalog::of(model).origin();
  const auto check_values = [&](const char* what, std::uint64_t count) {
    check_limit(model.name(), what, count * sizeof(MetadataValue),
                origin.description.limits.metadata_bytes, "metadata_bytes");
  };
  check_values("the size in bytes of its tokens' metadata", 3 * vocab_size);
  const Folder folder{model, vocab_size, side_settings(model, "tokenizer_config.json")};
  Vocabulary vocabulary = read_vocabulary(folder);
  check_values("the size in bytes of its precompiled_charsmap as metadata",
               vocabulary.character_map.size());
  vocabulary.check_character_map();
  find_special_tokens(vocabulary, folder);
  warn_of_fixed_steps(vocabulary);
  spell_for_llama_cpp(vocabulary);
  const std::optional<std::string> name_word = choose_name_word(vocabulary);

  for (const Warning& warning : vocabulary.warnings) origin.warn(warning);
  if (!vocabulary.beyond_the_model.empty()) {
    origin.warn({WarningCode::Ignored,
                 fmt::format("{}: the model has no row for these added tokens, so they are left "
                             "out: {}",
                             vocabulary.file, listed(vocabulary.beyond_the_model))});
  }
  Metadata metadata = keys_of(vocabulary);
  metadata.merge(chat_template_keys(model, folder.config));
  if (name_word) metadata[kModelNameKey] = *name_word;
  return metadata;
}

}  // namespace loadstone::models::tokenizer
