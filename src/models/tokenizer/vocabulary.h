#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/messages.h"
#include "loadstone/metadata.h"
#include "loadstone/options.h"

// A tokenizer as both directions hold it, between a folder's files and GGUF's keys.

namespace loadstone::models::tokenizer {

struct Splitter;

/// llama.cpp's ways to make tokens.
enum class Algorithm : std::uint8_t {
  SentencePiece,  ///< BPE over characters, in the order of the pieces' scores.
  ByteLevelBpe,
  CharacterBpe,  ///< BPE over characters, in the order of a list of merges.
  WordPiece,
  Unigram
};

/// The `tokenizer.ggml.model` of each `Algorithm`.
inline constexpr std::array<std::string_view, 5> kAlgorithmNames{"llama", "gpt2", "gemma4", "bert",
                                                                 "t5"};

/// How the keys of the vocabulary begin.
inline constexpr std::string_view kKeyPrefix = "tokenizer.ggml.";

/// By GGUF's numbers, which are SentencePiece's.
enum class TokenType : std::uint8_t { Normal = 1, Unknown, Control, UserDefined, Unused, Byte };

/// SentencePiece's sign for a space. In GGUF it also marks a WordPiece that begins a word.
inline constexpr std::string_view kSpaceSign = "\u2581";
/// In a folder, this marks a WordPiece that goes on with a word.
inline constexpr std::string_view kInnerPieceMark = "##";

/// A part that a token plays.
struct Role {
  const char* in_folder;  ///< Before `_token` and `_token_id` in the configs.
  const char* in_gguf;    ///< Before `_token_id`. It is the key in `Vocabulary::ids`.
};

inline constexpr Role kBos{"bos", "bos"};
inline constexpr Role kEos{"eos", "eos"};
inline constexpr Role kUnknown{"unk", "unknown"};
inline constexpr Role kPadding{"pad", "padding"};
inline constexpr Role kSeparator{"sep", "seperator"};  // As GGUF spells it.
inline constexpr Role kMask{"mask", "mask"};
inline constexpr std::array kRoles{kBos, kEos, kUnknown, kPadding, kSeparator, kMask};
/// An encoder's first token, which GGUF holds as BOS.
inline constexpr Role kClassifier{"cls", "bos"};

struct Token {
  std::string text{};  ///< Empty where the model has a row and the tokenizer has no token.
  float score = 0;
  TokenType type = TokenType::Unused;
  // Of an added token with `kSpaceSign` in it, which otherwise matches spaces in the text:
  bool is_merged = false;   ///< Merges make it.
  bool is_literal = false;  ///< It matches the sign itself.

  /// Whether it is matched in the raw text, before that is cut into words.
  bool is_added() const {
    return type == TokenType::Unknown || type == TokenType::Control ||
           type == TokenType::UserDefined;
  }
};

/// How an added token is matched, by the names of transformers' `AddedToken`.
struct MatchOptions {
  bool lstrip = false;  ///< It takes the white space before it.
  bool rstrip = false;  ///< It takes the white space after it.
  bool single_word = false;

  bool operator==(const MatchOptions&) const = default;
};

/// By id. A token that is not listed has no option.
using MatchOptionsById = std::map<std::int64_t, MatchOptions>;

struct Vocabulary {
  std::string file{};  ///< What messages call it.
  Limits limits{};
  Algorithm algorithm = Algorithm::SentencePiece;
  std::vector<Token> tokens{};
  const Splitter* splitter = nullptr;  ///< Of a byte-level BPE.
  /// Of the two BPEs that list them: `left right`.
  MetadataValue merges = MetadataValue::empty_list_of("");
  MatchOptionsById match_options{};
  std::map<std::string, std::int64_t, std::less<>> ids{};  ///< By `Role::in_gguf`; `eot`, `eom`.

  // What is done to a text before it is cut.
  std::string character_map{};  ///< Of a Unigram: SentencePiece's `precompiled_charsmap`.
  bool adds_space = false;
  bool trims_spaces = false;   ///< Of a Unigram. Runs of spaces become one too.
  bool lowercases = true;      ///< Of a WordPiece.
  bool strips_accents = true;  ///< Of a WordPiece.

  // What is put around a text.
  bool adds_bos = false;
  bool adds_eos = false;
  bool adds_separator = false;  ///< Between two texts, after the first one's EOS.
  bool has_template = false;    ///< The ids of the tokens that it adds are settled.

  std::vector<std::string> beyond_the_model{};  ///< Added tokens that have no row.
  std::vector<Warning> warnings{};

  bool is_encoder_algorithm() const {
    return algorithm == Algorithm::WordPiece || algorithm == Algorithm::Unigram;
  }
  std::optional<std::int64_t> id_of(const Role& role) const;
  std::optional<std::int64_t> find(std::string_view text) const;
  /// Puts a token of the tokenizer's own model in its place. Throws if it has none, or it is taken.
  void put(std::int64_t id, Token token);
  /// Puts a token that is matched before the text is split. It may be there already.
  void add(std::int64_t id, const std::string& text, bool is_special);
  /// Throws unless `character_map` is empty or has the layout that its readers rely on.
  void check_character_map() const;

  /// Records a way in which the result may tokenize otherwise than the source.
  template <class... Args>
  void warn(fmt::format_string<Args...> format, Args&&... args) {
    warnings.push_back(
        {WarningCode::Nonstandard, file + ": " + fmt::format(format, std::forward<Args>(args)...)});
  }
};

/// The text that stands in GGUF for a row with no token.
inline std::string filler_text(std::size_t id) { return fmt::format("[PAD{}]", id); }

}  // namespace loadstone::models::tokenizer
