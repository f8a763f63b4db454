#include "models/tokenizer/from_gguf/stored.h"

#include <re2/re2.h>

#include <algorithm>
#include <cmath>

#include "models/tokenizer/splitters.h"
#include "models/tokenizer/stops.h"
#include "models/tokenizer/stripping.h"

namespace loadstone::models::tokenizer {
namespace {

/// What llama.cpp takes for a role that the file leaves out. For a byte-level BPE it takes the id
/// 11, which is the comma's and no token of that role.
struct DefaultId {
  Algorithm algorithm;
  Role role;
  std::int64_t id;
};

constexpr std::array kDefaultIds{
    DefaultId{Algorithm::SentencePiece, kUnknown, 0},
    DefaultId{Algorithm::SentencePiece, kBos, 1},
    DefaultId{Algorithm::SentencePiece, kEos, 2},
    DefaultId{Algorithm::WordPiece, kPadding, 0},
    DefaultId{Algorithm::WordPiece, kUnknown, 100},
    DefaultId{Algorithm::WordPiece, kClassifier, 101},
    DefaultId{Algorithm::WordPiece, kSeparator, 102},
    DefaultId{Algorithm::WordPiece, kMask, 103},
    DefaultId{Algorithm::Unigram, kPadding, 0},
    DefaultId{Algorithm::Unigram, kEos, 1},
    DefaultId{Algorithm::Unigram, kUnknown, 2},
};

class StoredReader {
 public:
  StoredReader(const Metadata& metadata, Vocabulary& vocabulary)
      : metadata_(metadata), keys_(metadata), vocabulary_(vocabulary) {}

  void read() {
    read_algorithm();
    read_tokens();
    read_roles();
    read_steps();
    if (const auto name = metadata_.find(kModelNameKey); name != metadata_.end()) {
      vocabulary_.match_options = options_by_name(vocabulary_, name->second.text());
    }
  }

 private:
  [[noreturn]] void refuse(std::string_view key, std::string_view fault,
                           ErrorCode code = ErrorCode::Malformed) const {
    fail(code, "{}: {}{} {}", vocabulary_.file, kKeyPrefix, key, fault);
  }

  bool is(Algorithm algorithm) const { return vocabulary_.algorithm == algorithm; }

  void read_algorithm() {
    const std::optional<std::string> name = keys_.text("model");
    if (!name) refuse("model", "is missing");
    const auto found = std::ranges::find(kAlgorithmNames, *name);
    if (found == kAlgorithmNames.end()) {
      refuse("model", fmt::format("is {}, which is not known", in_quotes(*name)),
             ErrorCode::Unsupported);
    }
    vocabulary_.algorithm = static_cast<Algorithm>(found - kAlgorithmNames.begin());
    if (is(Algorithm::ByteLevelBpe) || is(Algorithm::CharacterBpe)) {
      const MetadataValue* merges = keys_.find("merges");
      if (merges == nullptr || !std::holds_alternative<MetadataValue::List>(merges->value())) {
        refuse("merges", "is missing");
      }
      vocabulary_.merges = *merges;
    }
    if (!is(Algorithm::ByteLevelBpe)) return;
    const std::string splitter = keys_.text("pre").value_or("default");
    vocabulary_.splitter = splitter_named(splitter);
    if (vocabulary_.splitter == nullptr) {
      refuse("pre", fmt::format("is {}, whose patterns are not known", in_quotes(splitter)),
             ErrorCode::Unsupported);
    }
    if (splitter == "default") {
      vocabulary_.warn(
          "it does not say how text is cut into words, so tokenizer.json gets "
          "llama.cpp's guess, which may not be the model's way");
    }
  }

  /// An item of a list that has one for each token, if the file has that list at all.
  template <class T>
  T item(std::span<const MetadataValue> list, const char* key, std::size_t id, T otherwise) const {
    if (list.empty()) return otherwise;
    const T* value = id < list.size() ? std::get_if<T>(&list[id].value()) : nullptr;
    if (value == nullptr) refuse(key, fmt::format("has no value of its type for token {}", id));
    return *value;
  }

  /// Converters have given the rows with no token each of several types.
  static bool is_filler(const Token& token) {
    static const RE2 filler(R"(\[PAD\d+\])");
    return token.text.empty() ||
           (token.type != TokenType::Normal && RE2::FullMatch(token.text, filler));
  }

  void read_tokens() {
    const auto texts = keys_.list("tokens");
    const auto types = keys_.list("token_type");
    const auto scores = keys_.list("scores");
    std::vector<Token>& tokens = vocabulary_.tokens;
    tokens.reserve(texts.size());
    for (std::size_t id = 0; id < texts.size(); ++id) {
      const auto type = item<std::int32_t>(types, "token_type", id, 1);
      const bool is_known = type >= 1 && type <= static_cast<std::int32_t>(TokenType::Byte);
      tokens.push_back({item<std::string>(texts, "tokens", id, ""),
                        item<float>(scores, "scores", id, 0),
                        is_known ? static_cast<TokenType>(type) : TokenType::Unused});
      if (std::isnan(tokens.back().score))
        refuse("scores", fmt::format("has NaN for token {}", id));
    }
    while (!tokens.empty() && is_filler(tokens.back())) tokens.pop_back();
    if (tokens.empty()) refuse("tokens", "has no token");
    // llama.cpp makes control tokens of these, even of Qwen's ordinary `</s>`.
    for (const std::int64_t id : stops_by_text(tokens)) {
      if (!tokens[id].is_added()) tokens[id].type = TokenType::Control;
    }
    for (std::size_t id = 0; id < tokens.size(); ++id) spell_for_folder(tokens[id], id);
  }

  void spell_for_folder(Token& token, std::size_t id) const {
    if (is_filler(token)) {
      // A gap among the ids would make transformers number the added tokens anew.
      token.text = filler_text(id);
      token.type = TokenType::Normal;
      return;
    }
    if (token.type == TokenType::Unused) token.type = TokenType::Normal;
    if (!is(Algorithm::WordPiece)) return;
    if (token.text.starts_with(kSpaceSign) && token.text != kSpaceSign) {
      token.text.erase(0, kSpaceSign.size());
      token.type = TokenType::Normal;
    } else if (!token.is_added()) {
      token.text.insert(0, kInnerPieceMark);
    }
  }

  void read_roles() {
    const auto give = [&](const Role& role, std::optional<std::int64_t> id) {
      if (id && *id < std::ssize(vocabulary_.tokens))
        vocabulary_.ids.try_emplace(role.in_gguf, *id);
    };
    for (const Role& role : kRoles) give(role, keys_.id(role.in_gguf));
    for (const DefaultId& row : kDefaultIds) {
      if (is(row.algorithm)) give(row.role, row.id);
    }
    if (vocabulary_.is_encoder_algorithm() && !vocabulary_.id_of(kUnknown)) {
      refuse("unknown_token_id", "is missing");
    }
    // llama.cpp ends a WordPiece's text with the separator, whatever the EOS.
    if (is(Algorithm::WordPiece)) {
      vocabulary_.ids.erase(kEos.in_gguf);
      give(kEos, vocabulary_.id_of(kSeparator));
    }
  }

  void read_steps() {
    const bool is_word_piece = is(Algorithm::WordPiece);
    const bool has_pieces = is(Algorithm::SentencePiece);
    const Splitter* splitter = vocabulary_.splitter;
    const bool adds_bos =
        is_word_piece || is(Algorithm::CharacterBpe) ||
        keys_.flag("add_bos_token", has_pieces || (splitter != nullptr && splitter->adds_bos));
    const bool adds_eos = is_word_piece || keys_.flag("add_eos_token", is(Algorithm::Unigram));
    vocabulary_.adds_bos = adds_bos && vocabulary_.id_of(kBos);
    vocabulary_.adds_eos = adds_eos && vocabulary_.id_of(kEos);
    vocabulary_.adds_separator =
        !is_word_piece && keys_.flag("add_sep_token", false) && vocabulary_.id_of(kSeparator);
    vocabulary_.lowercases = keys_.flag("normalizer.lowercase", true);
    vocabulary_.strips_accents = keys_.flag("normalizer.strip_accents", vocabulary_.lowercases);
    if (has_pieces) vocabulary_.adds_space = keys_.flag("add_space_prefix", true);
    if (!is(Algorithm::Unigram)) return;
    vocabulary_.trims_spaces = keys_.flag("remove_extra_whitespaces", false);
    vocabulary_.adds_space = vocabulary_.trims_spaces || keys_.flag("add_space_prefix", false);
    read_character_map();
  }

  void read_character_map() {
    for (const MetadataValue& value : keys_.list("precompiled_charsmap")) {
      const auto* plain = std::get_if<std::uint8_t>(&value.value());
      const auto* with_sign = std::get_if<std::int8_t>(&value.value());
      if (plain == nullptr && with_sign == nullptr) refuse("precompiled_charsmap", "is not bytes");
      vocabulary_.character_map +=
          plain != nullptr ? static_cast<char>(*plain) : static_cast<char>(*with_sign);
    }
    vocabulary_.check_character_map();
  }

  const Metadata& metadata_;
  StoredKeys keys_;
  Vocabulary& vocabulary_;
};

template <class T>
const T* stored_as(const MetadataValue* value) {
  return value == nullptr ? nullptr : std::get_if<T>(&value->value());
}

}  // namespace

const MetadataValue* StoredKeys::find(std::string_view key) const {
  const auto found = metadata_.find(std::string(kKeyPrefix).append(key));
  return found == metadata_.end() ? nullptr : &found->second;
}

std::span<const MetadataValue> StoredKeys::list(std::string_view key) const {
  const auto* list = stored_as<MetadataValue::List>(find(key));
  return list != nullptr ? std::span(*list) : std::span<const MetadataValue>();
}

std::optional<std::string> StoredKeys::text(std::string_view key) const {
  const auto* text = stored_as<std::string>(find(key));
  return text != nullptr ? std::optional(*text) : std::nullopt;
}

bool StoredKeys::flag(std::string_view key, bool otherwise) const {
  const auto* flag = stored_as<bool>(find(key));
  return flag != nullptr ? *flag : otherwise;
}

std::optional<std::int64_t> StoredKeys::id(std::string_view role) const {
  const auto* id = stored_as<std::uint32_t>(find(fmt::format("{}_token_id", role)));
  const std::size_t count = list("tokens").size();
  if (id == nullptr || (count != 0 && *id >= count)) return std::nullopt;
  return *id;
}

std::vector<std::int64_t> StoredKeys::ids(std::initializer_list<std::string_view> roles) const {
  std::vector<std::int64_t> found;
  for (const std::string_view role : roles) {
    if (const std::optional<std::int64_t> each = id(role)) found.push_back(*each);
  }
  return found;
}

Vocabulary read_stored_vocabulary(const Metadata& metadata, const std::string& file,
                                  const Limits& limits) {
  Vocabulary vocabulary{.file = file, .limits = limits};
  StoredReader(metadata, vocabulary).read();
  return vocabulary;
}

}  // namespace loadstone::models::tokenizer
