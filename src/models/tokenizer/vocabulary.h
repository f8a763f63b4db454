#pragma once

#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/settings.h"
#include "loadstone/checkpoint.h"
#include "loadstone/io.h"

// A tokenizer on its way into GGUF, and the parts that fill it in.

namespace loadstone::models::tokenizer {

/// By GGUF's numbers, which are SentencePiece's.
enum class TokenType : std::uint8_t { Normal = 1, Unknown, Control, UserDefined, Unused, Byte };

/// SentencePiece's sign for a space.
inline constexpr std::string_view kSpaceSign = "\u2581";

struct Token {
  std::string text{};  ///< Empty where the model has a row and the tokenizer has no token.
  float score = 0;
  TokenType type = TokenType::Unused;
  // Of an added token with `kSpaceSign` in it, which otherwise matches spaces in the text:
  bool is_merged = false;   ///< Merges make it.
  bool is_literal = false;  ///< It matches the sign itself.
};

struct Vocabulary {
  std::string file{};  ///< What messages call it.
  std::vector<Token> tokens{};
  /// llama.cpp's name for how a byte-level BPE cuts text into words. Empty for SentencePiece.
  std::string_view splitter{};
  MetadataValue::List merges{};  ///< Of a byte-level BPE: `left right`.
  bool adds_space = false;
  bool adds_bos = false;
  bool adds_eos = false;
  bool has_template = false;  ///< The ids of the tokens that it adds are settled.
  std::map<std::string, std::int64_t, std::less<>> ids{};  ///< By GGUF's words: `bos`, `padding`.
  std::vector<std::string> beyond_the_model{};             ///< Added tokens that have no row.

  bool is_byte_level() const { return !splitter.empty(); }
  std::optional<std::int64_t> find(std::string_view text) const;
  /// Puts a token of the tokenizer's own model in its place. Throws if it has none, or it is taken.
  void put(std::int64_t id, Token token);
  /// Puts a token that is matched before the text is split. It may be there already.
  void add(std::int64_t id, const std::string& text, bool is_special);
  /// The same from one of transformers' `AddedToken`s. Throws for options that GGUF lacks.
  void add(std::int64_t id, const formats::Settings& token);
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

/// A JSON file of the model's folder. If there is none, every key is missing.
formats::Settings side_settings(const Checkpoint& model, std::string_view name);

/// Nothing if the folder has no `tokenizer.json`.
std::optional<Vocabulary> read_tokenizer_json(const Checkpoint& model, std::int64_t vocab_size);

/// Sets `ids` from the folder's configs, and marks the tokens that they call special.
void find_special_tokens(Vocabulary& vocabulary, const Checkpoint& model,
                         const formats::Settings& tokenizer_config);

Metadata chat_templates(const Checkpoint& model, const formats::Settings& tokenizer_config);

}  // namespace loadstone::models::tokenizer
