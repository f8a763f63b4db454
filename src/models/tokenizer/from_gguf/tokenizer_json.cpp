// Writes the file of the tokenizers library, with the steps that give llama.cpp's tokens. The two
// large parts are written as text, since a tree of them would take ten times the memory.

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "core/json_text.h"
#include "models/tokenizer/base64.h"
#include "models/tokenizer/from_gguf/stored.h"
#include "models/tokenizer/merges.h"
#include "models/tokenizer/splitters.h"

namespace loadstone::models::tokenizer {
namespace {

using Json = nlohmann::json;

/// llama.cpp has no longest word, and the work of tokenizers on one grows with its length cubed.
constexpr int kLongestWord = 1000;

/// What is done to a text before the model and after it, and the model's own settings.
struct Stages {
  Json normalizer = nullptr;
  Json pre_tokenizer = nullptr;
  Json decoder = nullptr;
  Json model = nullptr;
};

Json sequence_step(const char* key, Json steps) {
  return {{"type", "Sequence"}, {key, std::move(steps)}};
}

Json replace_step(std::string_view from, std::string_view to) {
  return {{"type", "Replace"}, {"pattern", {{"String", from}}}, {"content", to}};
}

Json split_step(const char* kind, std::string_view pattern, const char* behavior) {
  return {
      {"type", "Split"}, {"pattern", {{kind, pattern}}}, {"behavior", behavior}, {"invert", false}};
}

Json byte_level_step(bool cuts_words) {
  return {{"type", "ByteLevel"},
          {"add_prefix_space", false},
          {"trim_offsets", false},
          {"use_regex", cuts_words}};
}

Json text_of_role(const Vocabulary& vocabulary, const Role& role) {
  const std::optional<std::int64_t> id = vocabulary.id_of(role);
  return id ? Json(vocabulary.tokens[*id].text) : Json();
}

Stages byte_level_stages(const Splitter& splitter) {
  std::span patterns(splitter.patterns);
  const bool ends_as_gpt2 = patterns.back() == kGpt2Pattern;
  Json steps = Json::array();
  for (const std::string& pattern : patterns.first(patterns.size() - (ends_as_gpt2 ? 1 : 0))) {
    steps.push_back(split_step("Regex", pattern, "Isolated"));
  }
  steps.push_back(byte_level_step(ends_as_gpt2));
  return {.pre_tokenizer = steps.size() == 1 ? steps[0] : sequence_step("pretokenizers", steps),
          .decoder = byte_level_step(true),
          .model = {{"type", "BPE"}, {"ignore_merges", splitter.ignores_merges}}};
}

/// Unlike `Metaspace`, `Prepend` adds a space after each added token too, as llama.cpp does.
Stages piece_stages(const Vocabulary& vocabulary) {
  Json normalizer = replace_step(" ", kSpaceSign);
  Json decoders =
      Json::array({replace_step(kSpaceSign, " "), {{"type", "ByteFallback"}}, {{"type", "Fuse"}}});
  if (vocabulary.adds_space) {
    const Json prepend{{"type", "Prepend"}, {"prepend", kSpaceSign}};
    normalizer = sequence_step("normalizers", Json::array({prepend, normalizer}));
    decoders.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  }
  return {.normalizer = normalizer,
          .decoder = sequence_step("decoders", decoders),
          .model = {{"type", "BPE"},
                    {"unk_token", text_of_role(vocabulary, kUnknown)},
                    {"fuse_unk", true},
                    {"byte_fallback", true}}};
}

Stages word_piece_stages(const Vocabulary& vocabulary) {
  return {.normalizer = {{"type", "BertNormalizer"},
                         {"clean_text", true},
                         {"handle_chinese_chars", true},
                         {"strip_accents", vocabulary.strips_accents},
                         {"lowercase", vocabulary.lowercases}},
          .pre_tokenizer = {{"type", "BertPreTokenizer"}},
          .decoder = {{"type", "WordPiece"}, {"prefix", kInnerPieceMark}, {"cleanup", true}},
          .model = {{"type", "WordPiece"},
                    {"unk_token", text_of_role(vocabulary, kUnknown)},
                    {"continuing_subword_prefix", kInnerPieceMark},
                    {"max_input_chars_per_word", kLongestWord}}};
}

Stages unigram_stages(const Vocabulary& vocabulary) {
  const Json metaspace{{"type", "Metaspace"},
                       {"replacement", kSpaceSign},
                       {"prepend_scheme", vocabulary.adds_space ? "always" : "never"},
                       {"split", false}};
  Stages stages{.pre_tokenizer = metaspace,
                .decoder = metaspace,
                .model = {{"type", "Unigram"}, {"unk_id", *vocabulary.id_of(kUnknown)}}};
  if (vocabulary.trims_spaces) {
    stages.pre_tokenizer = sequence_step(
        "pretokenizers", Json::array({split_step("String", " ", "Removed"), metaspace}));
  }
  if (!vocabulary.character_map.empty()) {
    stages.normalizer = {{"type", "Precompiled"},
                         {"precompiled_charsmap", to_base64(vocabulary.character_map)}};
  }
  return stages;
}

Stages stages_of(const Vocabulary& vocabulary) {
  switch (vocabulary.algorithm) {
    case Algorithm::ByteLevelBpe:
      return byte_level_stages(*vocabulary.splitter);
    case Algorithm::WordPiece:
      return word_piece_stages(vocabulary);
    case Algorithm::Unigram:
      return unigram_stages(vocabulary);
    default:
      return piece_stages(vocabulary);
  }
}

Json post_processor_of(const Vocabulary& vocabulary) {
  if (!vocabulary.adds_bos && !vocabulary.adds_eos) return nullptr;
  Json special_tokens = Json::object();
  Json parts = Json::array();
  int type = 0;
  const auto put_token = [&](const Role& role, bool is_added) {
    if (!is_added) return;
    const std::int64_t id = *vocabulary.id_of(role);
    const std::string& text = vocabulary.tokens[id].text;
    special_tokens[text] = {
        {"id", text}, {"ids", Json::array({id})}, {"tokens", Json::array({text})}};
    parts.push_back({{"SpecialToken", {{"id", text}, {"type_id", type}}}});
  };
  const auto put_text = [&](const char* name) {
    parts.push_back({{"Sequence", {{"id", name}, {"type_id", type}}}});
    put_token(kEos, vocabulary.adds_eos);
  };
  put_token(kBos, vocabulary.adds_bos);
  put_text("A");
  const Json single = parts;
  // Of the models whose pairs have types, only BERT has a second type.
  if (vocabulary.algorithm == Algorithm::WordPiece) type = 1;
  put_token(kSeparator, vocabulary.adds_separator);
  put_token(kBos, !vocabulary.adds_eos);
  put_text("B");
  return {{"type", "TemplateProcessing"},
          {"single", single},
          {"pair", parts},
          {"special_tokens", special_tokens}};
}

/// As `json_string`, but with no allocation for the usual text, which needs no escape.
void append_string(std::string& json, std::string_view text) {
  const auto needs_escape = [](unsigned char byte) {
    return byte < ' ' || byte == '"' || byte == '\\';
  };
  if (std::ranges::any_of(text, needs_escape)) {
    json += json_string(text);
  } else {
    json.append(1, '"').append(text).append(1, '"');
  }
}

/// Each item of a long list ends in a comma and a line break, and the last one loses its comma.
void close_list(std::string& json, char bracket) {
  if (json.ends_with(",\n")) json.erase(json.size() - 2, 1);
  json += bracket;
}

void append_added_tokens(std::string& json, const Vocabulary& vocabulary) {
  json += "\"added_tokens\":[\n";
  for (std::int64_t id = 0; id < std::ssize(vocabulary.tokens); ++id) {
    const Token& token = vocabulary.tokens[id];
    if (!token.is_added()) continue;
    const auto found = vocabulary.match_options.find(id);
    const MatchOptions options =
        found == vocabulary.match_options.end() ? MatchOptions() : found->second;
    json += fmt::format(
        R"({{"id":{},"content":{},"single_word":false,"lstrip":{},"rstrip":{},"normalized":false,)"
        "\"special\":{}}},\n",
        id, json_string(token.text), options.lstrip, options.rstrip,
        token.type != TokenType::UserDefined);
  }
  close_list(json, ']');
}

/// The added tokens are here too, since tokenizers would otherwise give them ids of its choice.
void append_vocab(std::string& json, const Vocabulary& vocabulary) {
  json += "\"vocab\":{\n";
  for (std::size_t id = 0; id < vocabulary.tokens.size(); ++id) {
    append_string(json, vocabulary.tokens[id].text);
    json.append(1, ':').append(fmt::format_int(id).c_str()).append(",\n");
  }
  close_list(json, '}');
}

void append_scored_vocab(std::string& json, const Vocabulary& vocabulary) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  json += "\"vocab\":[\n";
  for (const Token& token : vocabulary.tokens) {
    append_string(json += '[', token.text);
    // Both libraries add scores as doubles, so the shortest text of a float would not do.
    const double score = std::clamp(token.score, -kLargest, kLargest);
    fmt::format_to(std::back_inserter(json), ",{}],\n", score);
  }
  close_list(json, ']');
}

void append_merge(std::string& json, const Merge& merge) {
  append_string(json += '[', merge.first);
  append_string(json += ',', merge.second);
  json += "],\n";
}

/// tokenizers refuses a file in which a merge takes or makes what is no token.
void append_listed_merges(std::string& json, const Vocabulary& vocabulary, const TextIndex& index) {
  std::string joined;
  for (const MetadataValue& value : std::get<MetadataValue::List>(vocabulary.merges.value())) {
    const auto* text = std::get_if<std::string>(&value.value());
    const std::optional<Merge> merge = text != nullptr ? split_merge(*text) : std::nullopt;
    if (!merge || !index.find(merge->first) || !index.find(merge->second) ||
        !index.find(joined.assign(merge->first).append(merge->second))) {
      fail(ErrorCode::Malformed, "{}: the merge {} does not join two tokens into a third",
           vocabulary.file, in_quotes(value.text()));
    }
    append_merge(json, *merge);
  }
}

void append_merges(std::string& json, const Vocabulary& vocabulary, const TextIndex& index) {
  json += "\"merges\":[\n";
  if (vocabulary.algorithm == Algorithm::SentencePiece) {
    for (const Merge& merge : merges_by_scores(vocabulary, index)) append_merge(json, merge);
  } else {
    append_listed_merges(json, vocabulary, index);
  }
  close_list(json, ']');
}

void append_members(std::string& json, const Json& object) {
  for (const auto& member : object.items()) {
    json += fmt::format("\"{}\":{},\n", member.key(), member.value().dump());
  }
}

void require_utf8(const Vocabulary& vocabulary) {
  for (const Token& token : vocabulary.tokens) {
    if (simdjson::validate_utf8(token.text)) continue;
    fail(ErrorCode::Unsupported, "{}: the token {} is not UTF-8, which JSON requires",
         vocabulary.file, in_quotes(token.text));
  }
}

}  // namespace

std::string tokenizer_json(const Vocabulary& vocabulary) {
  require_utf8(vocabulary);
  const TextIndex index(vocabulary.tokens);
  require_distinct_texts(vocabulary, index);
  const Stages stages = stages_of(vocabulary);

  constexpr std::size_t kUsualBytesPerToken = 80;  // With its merges. Pages beyond cost nothing.
  std::string json = "{\n";
  json.reserve(vocabulary.tokens.size() * kUsualBytesPerToken);
  append_members(json, {{"version", "1.0"},
                        {"truncation", nullptr},
                        {"padding", nullptr},
                        {"normalizer", stages.normalizer},
                        {"pre_tokenizer", stages.pre_tokenizer},
                        {"post_processor", post_processor_of(vocabulary)},
                        {"decoder", stages.decoder}});
  append_added_tokens(json, vocabulary);
  append_members(json += ",\n\"model\":{\n", stages.model);
  (vocabulary.algorithm == Algorithm::Unigram ? append_scored_vocab : append_vocab)(json,
                                                                                    vocabulary);
  if (!vocabulary.is_encoder_algorithm()) append_merges(json += ",\n", vocabulary, index);
  json += "}}\n";
  return json;
}

}  // namespace loadstone::models::tokenizer
