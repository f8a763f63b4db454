// The file of the tokenizers library. Its two large parts are read where simdjson leaves them, and
// only the rest goes through `Settings`, which takes ten times the memory.

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/json_text.h"
#include "models/tokenizer/file_kinds.h"
#include "models/tokenizer/merges.h"
#include "models/tokenizer/to_gguf/folder.h"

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

/// Every BPE is given as `SentencePiece`, until its pipeline is read.
Algorithm algorithm_of(const Settings& model) {
  // The oldest files name no type, and each type has a key of its own.
  const auto is = [&](std::string_view type, const char* own_key) {
    return model["type"].is_set() ? model["type"].text() == type : model[own_key].exists();
  };
  if (is("BPE", "dropout")) return Algorithm::SentencePiece;
  if (is("WordPiece", "max_input_chars_per_word")) return Algorithm::WordPiece;
  if (is("Unigram", "unk_id")) return Algorithm::Unigram;
  model["type"].refuse("and llama.cpp has BPE, WordPiece and Unigram", ErrorCode::Unsupported);
}

void require_plain_bpe(const Settings& model) {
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
  put_tokens(vocabulary, tokens);
}

/// A Unigram lists a text and a score for each id.
void read_scored_tokens(Vocabulary& vocabulary, dom::object tokenizer) {
  dom::array entries;
  if (tokenizer["model"]["vocab"].get(entries) != SUCCESS) {
    fail(ErrorCode::Malformed, "{}: model.vocab is not a list", vocabulary.file);
  }
  std::int64_t id = 0;
  for (const dom::element entry : entries) {
    std::string_view text;
    double score = 0;
    if (entry.at(0).get(text) != SUCCESS || entry.at(1).get(score) != SUCCESS ||
        std::abs(score) > std::numeric_limits<float>::max()) {
      fail(ErrorCode::Malformed, "{}: model.vocab[{}] is not a token and its score",
           vocabulary.file, id);
    }
    vocabulary.put(id++, {std::string(text), static_cast<float>(score), TokenType::Normal});
  }
}

void read_added_tokens(Vocabulary& vocabulary, const Settings& settings) {
  for (const Settings& token : settings["added_tokens"].items()) {
    if (!token["id"].is_set()) token["id"].refuse("and a token needs one");
    add_token(vocabulary, *token["id"].integer(0, INT32_MAX), token);
  }
}

/// From `"left right"`, or the newer `["left", "right"]`.
std::optional<Merge> merge_of(dom::element entry) {
  if (std::string_view text; entry.get(text) == SUCCESS) return split_merge(text);
  Merge merge;
  if (entry.at(0).get(merge.first) != SUCCESS || entry.at(1).get(merge.second) != SUCCESS ||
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

/// Gemma 4's tokenizer is Gemma 3's but for its control tokens, and llama.cpp reads it otherwise.
constexpr std::string_view kGemma4Turn = "<|turn>";

/// llama.cpp's `CharacterBpe` adds no space, and cuts the text where line breaks begin and end.
bool suits_character_bpe(const Vocabulary& vocabulary) {
  return !vocabulary.adds_space && std::ranges::none_of(vocabulary.tokens, [](const Token& token) {
    return token.type == TokenType::Normal && token.text.find('\n') != std::string::npos &&
           token.text.find_first_not_of('\n') != std::string::npos;
  });
}

void make_character_bpe(Vocabulary& vocabulary, std::span<const Merge> merges) {
  list_merges(vocabulary, merges);
  mark_merged_tokens(vocabulary, merges);
  vocabulary.algorithm = Algorithm::CharacterBpe;
}

/// Gives a BPE over characters its scores, or keeps its merges where llama.cpp can use those.
void order_pieces(Vocabulary& vocabulary, std::span<const Merge> merges, const Settings& settings,
                  const Folder& folder) {
  try {
    const bool is_gemma4 = vocabulary.find(kGemma4Turn) && suits_character_bpe(vocabulary);
    (is_gemma4 ? make_character_bpe : score_by_merges)(vocabulary, merges);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Unsupported) throw;
    if (copy_scores(vocabulary, folder)) {
      vocabulary.warnings.push_back(
          {WarningCode::Nonstandard,
           fmt::format("{}; so it will give the tokens of tokenizer.model", error.what())});
      return;
    }
    if (!suits_character_bpe(vocabulary)) throw;
    make_character_bpe(vocabulary, merges);
  }
  for (const Settings& token : settings["added_tokens"].items()) {
    const std::int64_t id = *token["id"].integer(0, INT32_MAX);
    if (id < folder.vocab_size)
      vocabulary.tokens[id].is_literal = token["normalized"].flag() != true;
  }
}

void find_unknown_token(Vocabulary& vocabulary, const Settings& model) {
  if (const auto id = vocabulary.find(model["unk_token"].text().value_or(""))) {
    vocabulary.ids[kUnknown.in_gguf] = *id;
  }
}

void read_bpe(Vocabulary& vocabulary, dom::object tokenizer, const Settings& settings,
              const Folder& folder) {
  const Settings model = settings["model"];
  const std::vector<Merge> merges = read_merges(vocabulary.file, tokenizer);
  if (vocabulary.algorithm == Algorithm::ByteLevelBpe) {
    require_no_unknown_bytes(vocabulary, model);
    list_merges(vocabulary, merges);
    compare_whole_words(vocabulary, model["ignore_merges"].flag().value_or(false));
    return;
  }
  find_byte_tokens(vocabulary);
  find_unknown_token(vocabulary, model);
  order_pieces(vocabulary, merges, settings, folder);
}

void read_word_piece(Vocabulary& vocabulary, const Settings& model) {
  const Settings mark = model["continuing_subword_prefix"];
  if (mark.text() != kInnerPieceMark) mark.refuse("and BERT's is \"##\"", ErrorCode::Unsupported);
  find_unknown_token(vocabulary, model);
}

void read_unigram(Vocabulary& vocabulary, const Settings& model) {
  if (model["byte_fallback"].flag().value_or(false)) {
    model["byte_fallback"].refuse("and llama.cpp's Unigram has none", ErrorCode::Unsupported);
  }
  if (const auto id = model["unk_id"].integer(0, std::ssize(vocabulary.tokens) - 1)) {
    vocabulary.ids[kUnknown.in_gguf] = *id;
  }
}

}  // namespace

std::optional<Vocabulary> read_tokenizer_json(const Folder& folder) {
  std::optional<SideFile> file = folder.model.side_file(kTokenizerFile);
  if (!file) return std::nullopt;
  const std::string name = file->name;
  const formats::JsonObject json = parse_large_file(std::move(*file), folder.limits());
  const Settings settings = Settings::parse(small_parts(json.fields()), name);
  const Settings model = settings["model"];
  Vocabulary vocabulary = folder.empty_vocabulary(name, algorithm_of(model));
  if (!vocabulary.is_encoder_algorithm()) require_plain_bpe(model);

  const bool is_unigram = vocabulary.algorithm == Algorithm::Unigram;
  (is_unigram ? read_scored_tokens : read_tokens)(vocabulary, json.fields());
  read_added_tokens(vocabulary, settings);
  read_pipeline(vocabulary, settings, folder);
  read_post_processor(vocabulary, settings);
  if (is_unigram) {
    read_unigram(vocabulary, model);
  } else if (vocabulary.algorithm == Algorithm::WordPiece) {
    read_word_piece(vocabulary, model);
  } else {
    read_bpe(vocabulary, json.fields(), settings, folder);
  }
  add_configured_tokens(vocabulary, folder, false);
  return vocabulary;
}

Vocabulary read_tokens_alone(const Folder& folder) {
  std::optional<SideFile> file = folder.model.side_file(kTokenizerFile);
  Vocabulary vocabulary = folder.empty_vocabulary(file ? file->name : folder.config.file(), {});
  if (file) {
    const formats::JsonObject json = parse_large_file(std::move(*file), folder.limits());
    const bool has_scores = json.fields()["model"]["vocab"].is_array();
    (has_scores ? read_scored_tokens : read_tokens)(vocabulary, json.fields());
    read_added_tokens(vocabulary, Settings::parse(small_parts(json.fields()), vocabulary.file));
  }
  add_tokens_of_side_files(vocabulary, folder, true);
  return vocabulary;
}

}  // namespace loadstone::models::tokenizer
