#include "models/tokenizer/vocabulary.h"

#include <algorithm>
#include <cstring>

namespace loadstone::models::tokenizer {

std::optional<std::int64_t> Vocabulary::id_of(const Role& role) const {
  const auto found = ids.find(role.in_gguf);
  return found == ids.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::int64_t> Vocabulary::find(std::string_view text) const {
  const auto found = std::ranges::find(tokens, text, &Token::text);
  if (text.empty() || found == tokens.end()) return std::nullopt;
  return found - tokens.begin();
}

void Vocabulary::put(std::int64_t id, Token token) {
  if (id < 0 || id >= std::ssize(tokens)) {
    fail(ErrorCode::ShapeMismatch, "{}: token {} has the id {}, and the model's vocab_size is {}",
         file, in_quotes(token.text), id, tokens.size());
  }
  if (!tokens[id].text.empty() && tokens[id].text != token.text) {
    fail(ErrorCode::Malformed, "{}: tokens {} and {} both have the id {}", file,
         in_quotes(tokens[id].text), in_quotes(token.text), id);
  }
  tokens[id] = std::move(token);
}

void Vocabulary::add(std::int64_t id, const std::string& text, bool is_special) {
  if (id >= std::ssize(tokens)) {
    if (std::ranges::count(beyond_the_model, text) == 0) beyond_the_model.push_back(text);
    return;
  }
  Token token = tokens[id];
  token.text = text;
  if (token.type != TokenType::Unknown && token.type != TokenType::Control) {
    token.type = is_special ? TokenType::Control : TokenType::UserDefined;
  }
  put(id, std::move(token));
}

void Vocabulary::check_character_map() const {
  // A trie's size in bytes comes first, then the trie, then the texts that its leaves point to.
  std::uint32_t trie_size = 0;
  if (character_map.empty()) return;
  std::memcpy(&trie_size, character_map.data(), std::min(sizeof trie_size, character_map.size()));
  if (trie_size == 0 || trie_size + sizeof trie_size >= character_map.size()) {
    fail(ErrorCode::Malformed, "{}: precompiled_charsmap has {} bytes, and its trie claims {}",
         file, grouped(character_map.size()), grouped(trie_size));
  }
}

}  // namespace loadstone::models::tokenizer
