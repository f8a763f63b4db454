#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include "formats/json.h"
#include "formats/settings.h"
#include "loadstone/checkpoint.h"
#include "loadstone/io.h"
#include "models/tokenizer/vocabulary.h"

// The parts that read a model folder's tokenizer into a `Vocabulary`.

namespace loadstone::models::tokenizer {

/// The folder that is being read.
struct Folder {
  Checkpoint model;
  std::int64_t vocab_size;
  formats::Settings config;  ///< `tokenizer_config.json`

  const Limits& limits() const;
  /// A vocabulary with an empty token for each of the model's rows.
  Vocabulary empty_vocabulary(std::string file, Algorithm algorithm) const;
};

/// A side file, for the parsers that take a source.
class SideSource final : public Source {
 public:
  explicit SideSource(SideFile file) : file_(std::move(file)) {}

  std::string name() const override { return file_.name; }
  std::uint64_t size() const override { return file_.content.size(); }
  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    if (!out.empty()) std::memcpy(out.data(), file_.content.data() + offset, out.size());
  }

 private:
  SideFile file_;
};

/// A small JSON file of the model's folder. If there is none, every key is missing.
formats::Settings side_settings(const Checkpoint& model, std::string_view name);
/// A large one. Its text is freed as soon as it is parsed.
formats::JsonObject parse_large_file(SideFile file, const Limits& limits);

/// The text of a token that a config gives as a string or as an `AddedToken`.
std::optional<std::string> token_text(const formats::Settings& entry);
/// Puts the tokens of an object that maps each text to its id.
void put_tokens(Vocabulary& vocabulary, simdjson::dom::object ids);
/// Adds one of transformers' `AddedToken`s.
void add_token(Vocabulary& vocabulary, std::int64_t id, const formats::Settings& token);
/// Adds those of `tokenizer_config.json`. With `may_rename`, one replaces the token of its id.
void add_configured_tokens(Vocabulary& vocabulary, const Folder& folder, bool may_rename);
/// The same, or else those of `added_tokens.json`, for a file that lists no added tokens itself.
void add_tokens_of_side_files(Vocabulary& vocabulary, const Folder& folder, bool may_rename);
/// Sets `setting` to the flag `key` of `tokenizer_config.json`, with a warning if that changes it.
void let_config_win(Vocabulary& vocabulary, const Folder& folder, const char* key, bool& setting);
/// Marks `<0x00>` to `<0xFF>` as bytes. Throws if one is missing.
void find_byte_tokens(Vocabulary& vocabulary);
/// Warns if the splitter's `ignores_merges` differs from this one, and that changes any word.
void compare_whole_words(Vocabulary& vocabulary, bool ignores_merges);

// Each reader gives nothing if the folder lacks its file.

std::optional<Vocabulary> read_tokenizer_json(const Folder& folder);
std::optional<Vocabulary> read_tokenizer_model(const Folder& folder);
std::optional<Vocabulary> read_xlm_roberta_model(const Folder& folder);
std::optional<Vocabulary> read_vocab_json(const Folder& folder);
std::optional<Vocabulary> read_vocab_txt(const Folder& folder);
std::optional<Vocabulary> read_tiktoken_model(const Folder& folder);

/// What the first of those readers gives. Throws `FileNotFound` if none has its file.
Vocabulary read_vocabulary(const Folder& folder);
/// For a tokenizer that `read_vocabulary` refuses: the tokens of `tokenizer.json` if there is one,
/// and the added tokens, with none of the rules.
Vocabulary read_tokens_alone(const Folder& folder);

/// Reads what `tokenizer.json` does before its model, into a vocabulary that has its tokens. Of a
/// BPE it settles the algorithm too. Throws for a step that llama.cpp does not take.
void read_pipeline(Vocabulary& vocabulary, const formats::Settings& tokenizer,
                   const Folder& folder);
/// Reads which tokens `tokenizer.json` puts around a text.
void read_post_processor(Vocabulary& vocabulary, const formats::Settings& tokenizer);

/// Takes the scores of the folder's `tokenizer.model`, if it has one with the same pieces.
bool copy_scores(Vocabulary& vocabulary, const Folder& folder);

/// Sets `ids` from the folder's configs, marks the tokens that they call special, and settles
/// which are added to each text.
void find_special_tokens(Vocabulary& vocabulary, const Folder& folder);

}  // namespace loadstone::models::tokenizer
