#include "models/tokenizer/to_gguf/folder.h"

#include <charconv>

#include "core/strings.h"
#include "engine/catalog.h"
#include "models/tokenizer/merges.h"
#include "models/tokenizer/splitters.h"

namespace loadstone::models::tokenizer {

using formats::Settings;

const Limits& Folder::limits() const {
  return engine::Catalog::of(model).origin().description.limits;
}

Vocabulary Folder::empty_vocabulary(std::string file, Algorithm algorithm) const {
  return {.file = std::move(file),
          .limits = limits(),
          .algorithm = algorithm,
          .tokens = std::vector<Token>(vocab_size)};
}

Settings side_settings(const Checkpoint& model, std::string_view name) {
  const SideFile file =
      model.side_file(name).value_or(SideFile{fmt::format("{}: its {}", model.name(), name), "{}"});
  return Settings::parse(without_byte_order_mark(file.content), file.name);
}

formats::JsonObject parse_large_file(SideFile file, const Limits& limits) {
  const simdjson::padded_string text(without_byte_order_mark(file.content));
  std::string().swap(file.content);
  return {SideSource(std::move(file)), text, "the tokenizer", limits};
}

std::optional<std::string> token_text(const Settings& entry) {
  return (entry.is_object() ? entry["content"] : entry).text();
}

void put_tokens(Vocabulary& vocabulary, simdjson::dom::object ids) {
  for (const auto [text, value] : ids) {
    std::int64_t id = 0;
    if (value.get(id) != simdjson::SUCCESS) {
      fail(ErrorCode::Malformed, "{}: the id of token {} is not a whole number", vocabulary.file,
           in_quotes(text));
    }
    vocabulary.put(id, {.text = std::string(text), .type = TokenType::Normal});
  }
}

void add_token(Vocabulary& vocabulary, std::int64_t id, const Settings& token) {
  const std::string text = token["content"].text().value_or("");
  if (text.empty()) token["content"].refuse("and a token needs a text");
  const auto is_on = [&](const char* key) { return token[key].flag().value_or(false); };
  vocabulary.add(id, text, is_on("special"));
  const MatchOptions options{is_on("lstrip"), is_on("rstrip"), is_on("single_word")};
  vocabulary.match_options.erase(id);
  if (options != MatchOptions() && id < std::ssize(vocabulary.tokens)) {
    vocabulary.match_options[id] = options;
  }
}

void add_configured_tokens(Vocabulary& vocabulary, const Folder& folder, bool may_rename) {
  const Settings tokens = folder.config["added_tokens_decoder"];
  for (const std::string& key : tokens.keys()) {
    std::uint32_t id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc{} || *end != '\0') tokens[key].refuse("and its key is no id");
    if (may_rename && id < vocabulary.tokens.size()) vocabulary.tokens[id].text.clear();
    add_token(vocabulary, id, tokens[key]);
  }
}

void add_tokens_of_side_files(Vocabulary& vocabulary, const Folder& folder, bool may_rename) {
  add_configured_tokens(vocabulary, folder, may_rename);
  if (folder.config["added_tokens_decoder"].exists()) return;
  const Settings added = side_settings(folder.model, "added_tokens.json");
  for (const std::string& text : added.keys()) {
    if (const auto id = added[text].integer(0, INT32_MAX)) vocabulary.add(*id, text, false);
  }
}

void let_config_win(Vocabulary& vocabulary, const Folder& folder, const char* key, bool& setting) {
  if (folder.config[key].flag().value_or(setting) == setting) return;
  setting = !setting;
  vocabulary.warn("it disagrees with tokenizer_config.json, where {} is {}; the config is followed",
                  key, setting);
}

void find_byte_tokens(Vocabulary& vocabulary) {
  for (int byte = 0; byte < 256; ++byte) {
    const std::string text = fmt::format("<0x{:02X}>", byte);
    if (const std::optional<std::int64_t> id = vocabulary.find(text)) {
      vocabulary.tokens[*id].type = TokenType::Byte;
    } else if (byte >= 0x80 || !vocabulary.find(std::string(1, static_cast<char>(byte)))) {
      fail(ErrorCode::Unsupported, "{}: there is no token {}, and llama.cpp needs byte_fallback",
           vocabulary.file, text);
    }
  }
}

void compare_whole_words(Vocabulary& vocabulary, bool ignores_merges) {
  if (vocabulary.splitter->ignores_merges == ignores_merges) return;
  const std::vector<std::string> words = unmerged_tokens(vocabulary);
  if (words.empty()) return;
  vocabulary.warn(
      "with these patterns llama.cpp takes ignore_merges to be {}, so the words that are tokens "
      "which no merges make get other tokens: {}",
      !ignores_merges, listed(words, 5));
}

}  // namespace loadstone::models::tokenizer
