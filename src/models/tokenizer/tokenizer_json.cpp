// The file of the tokenizers library. Its two large parts are read where simdjson leaves them, and
// only the rest goes through `Settings`, which takes ten times the memory.

#include <algorithm>

#include "core/json_text.h"
#include "core/messages.h"
#include "engine/catalog.h"
#include "formats/json.h"
#include "models/tokenizer/pipeline.h"
#include "models/tokenizer/sentencepiece.h"

namespace loadstone::models::tokenizer {
namespace {

using formats::Settings;
using simdjson::SUCCESS;
namespace dom = simdjson::dom;

/// The object as JSON, less the vocabulary and the merges.
std::string small_parts(dom::object object) {
  std::string json;
  for (const auto [key, value] : object) {
    if (key == "vocab" || key == "merges") continue;
    const bool is_model = key == "model" && value.is_object();
    json.append(json.empty() ? "" : ",").append(json_string(key)).append(":");
    json += is_model ? small_parts(value.get_object().value_unsafe()) : simdjson::minify(value);
  }
  return '{' + json + '}';
}

void require_plain_bpe(const Settings& model) {
  // The oldest files name no type, and have these keys only if they are BPE.
  if (model["type"].is_set() ? model["type"].text() != "BPE" : !model["dropout"].exists()) {
    model["type"].refuse("and llama.cpp's tokenizers for this model are BPE",
                         ErrorCode::Unsupported);
  }
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (model[key].text().value_or("").empty()) continue;
    model[key].refuse("and llama.cpp marks no part of a word", ErrorCode::Unsupported);
  }
  if (model["dropout"].number().value_or(0) != 0) {
    model["dropout"].refuse("and llama.cpp skips no merge", ErrorCode::Unsupported);
  }
}

void read_tokens(Vocabulary& vocabulary, dom::object tokenizer) {
  dom::object tokens;
  if (tokenizer["model"]["vocab"].get(tokens) != SUCCESS) {
    fail(ErrorCode::Malformed, "{}: model.vocab is not an object", vocabulary.file);
  }
  for (const auto [text, value] : tokens) {
    std::int64_t id = 0;
    if (value.get(id) != SUCCESS) {
      fail(ErrorCode::Malformed, "{}: the id of token {} is not a whole number", vocabulary.file,
           in_quotes(text));
    }
    vocabulary.put(id, {.text = std::string(text), .type = TokenType::Normal});
  }
}

/// From `"left right"`, or the newer `["left", "right"]`.
std::optional<Merge> merge_of(dom::element entry) {
  Merge merge;
  if (std::string_view text; entry.get(text) == SUCCESS) {
    if (std::ranges::count(text, ' ') != 1) return std::nullopt;
    merge = {text.substr(0, text.find(' ')), text.substr(text.find(' ') + 1)};
  } else if (entry.at(0).get(merge.first) != SUCCESS || entry.at(1).get(merge.second) != SUCCESS ||
             entry.at(2).error() == SUCCESS) {
    return std::nullopt;
  }
  if (merge.first.empty() || merge.second.empty()) return std::nullopt;
  return merge;
}

std::vector<Merge> read_merges(const std::string& file, dom::object tokenizer) {
  dom::array entries;
  if (tokenizer["model"]["merges"].get(entries) != SUCCESS) {
    fail(ErrorCode::Malformed, "{}: model.merges is not a list", file);
  }
  std::vector<Merge> merges;
  merges.reserve(entries.size());
  for (const dom::element entry : entries) {
    const std::optional<Merge> merge = merge_of(entry);
    if (!merge) {
      fail(ErrorCode::Malformed, "{}: model.merges[{}] is not two tokens", file, merges.size());
    }
    merges.push_back(*merge);
  }
  return merges;
}

void list_merges(Vocabulary& vocabulary, std::span<const Merge> merges) {
  vocabulary.merges.reserve(merges.size());
  for (const auto& [left, right] : merges) {
    std::string text = fmt::format("{} {}", left, right);
    if (std::ranges::count(text, ' ') != 1) {
      fail(ErrorCode::Unsupported, "{}: model.merges joins {} and {}, and GGUF's have no spaces",
           vocabulary.file, in_quotes(left), in_quotes(right));
    }
    vocabulary.merges.emplace_back(std::move(text));
  }
}

/// A byte that has no token is dropped by llama.cpp, and by tokenizers if there is no `unk_token`.
void require_no_unknown_bytes(const Vocabulary& vocabulary, const Settings& model) {
  const auto is_one_character = [](const Token& token) {
    return token.type == TokenType::Normal &&
           std::ranges::count_if(token.text, [](char byte) { return (byte & 0xC0) != 0x80; }) == 1;
  };
  if (model["unk_token"].is_set() &&
      std::ranges::count_if(vocabulary.tokens, is_one_character) < 256) {
    model["unk_token"].refuse("and llama.cpp would drop the bytes that have no token",
                              ErrorCode::Unsupported);
  }
}

}  // namespace

std::optional<Vocabulary> read_tokenizer_json(const Checkpoint& model, std::int64_t vocab_size) {
  std::optional<SideFile> file = model.side_file("tokenizer.json");
  if (!file) return std::nullopt;
  simdjson::padded_string text(file->content);
  Vocabulary vocabulary{.file = std::exchange(file, std::nullopt)->name};
  const formats::JsonObject json(SideSource({vocabulary.file}),
                                 std::exchange(text, simdjson::padded_string()), "the tokenizer",
                                 engine::Catalog::of(model).origin().description.limits);
  const Settings settings = Settings::parse(small_parts(json.fields()), vocabulary.file);
  require_plain_bpe(settings["model"]);

  vocabulary.tokens.resize(vocab_size);
  read_tokens(vocabulary, json.fields());
  for (const Settings& token : settings["added_tokens"].items()) {
    if (!token["id"].is_set()) token["id"].refuse("and a token needs one");
    vocabulary.add(*token["id"].integer(0, INT32_MAX), token);
  }
  read_pipeline(vocabulary, settings);
  if (vocabulary.is_byte_level()) {
    require_no_unknown_bytes(vocabulary, settings["model"]);
    list_merges(vocabulary, read_merges(vocabulary.file, json.fields()));
    return vocabulary;
  }
  find_byte_tokens(vocabulary);
  if (const auto id = vocabulary.find(settings["model"]["unk_token"].text().value_or(""))) {
    vocabulary.ids["unknown"] = *id;
  }
  try {
    score_by_merges(vocabulary, read_merges(vocabulary.file, json.fields()));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Unsupported || !copy_scores(vocabulary, model)) throw;
    engine::Catalog::of(model).origin().warn(
        {WarningCode::Nonstandard,
         fmt::format("{}; so it will give the tokens of tokenizer.model", error.what())});
    return vocabulary;
  }
  for (const Settings& token : settings["added_tokens"].items()) {
    const std::int64_t id = *token["id"].integer(0, INT32_MAX);
    if (id < vocab_size) vocabulary.tokens[id].is_literal = token["normalized"].flag() != true;
  }
  return vocabulary;
}

}  // namespace loadstone::models::tokenizer
