#include "models/tokenizer/vocabulary.h"

#include <algorithm>

#include "core/messages.h"
#include "core/strings.h"

namespace loadstone::models::tokenizer {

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

void Vocabulary::add(std::int64_t id, const formats::Settings& token) {
  const std::string text = token["content"].text().value_or("");
  if (text.empty()) token["content"].refuse("and a token needs a text");
  for (const char* option : {"lstrip", "rstrip", "single_word"}) {
    if (!token[option].flag().value_or(false)) continue;
    token[option].refuse(fmt::format("and llama.cpp would match {} as it stands", in_quotes(text)),
                         ErrorCode::Unsupported);
  }
  add(id, text, token["special"].flag().value_or(false));
}

formats::Settings side_settings(const Checkpoint& model, std::string_view name) {
  const SideFile file =
      model.side_file(name).value_or(SideFile{fmt::format("{}: its {}", model.name(), name), "{}"});
  return formats::Settings::parse(without_byte_order_mark(file.content), file.name);
}

}  // namespace loadstone::models::tokenizer
