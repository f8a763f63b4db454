#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/tokenizer/vocabulary.h"

// The tokenizer that a GGUF holds, as llama.cpp understands it.

namespace loadstone::models::tokenizer {

/// The `tokenizer.ggml.` keys. A key of the wrong type counts as missing.
class StoredKeys {
 public:
  explicit StoredKeys(const Metadata& metadata) : metadata_(metadata) {}

  /// Null if there is no such key.
  const MetadataValue* find(std::string_view key) const;
  std::span<const MetadataValue> list(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;
  bool flag(std::string_view key, bool otherwise) const;
  /// The token that `ROLE_token_id` names. Nothing if that is beyond the list of tokens.
  std::optional<std::int64_t> id(std::string_view role) const;
  /// The tokens that these roles name.
  std::vector<std::int64_t> ids(std::initializer_list<std::string_view> roles) const;

 private:
  const Metadata& metadata_;
};

/// The vocabulary with llama.cpp's defaults filled in, and its tokens spelled as a folder spells
/// them. The rows beyond its last token are left out. Throws if it cannot be rebuilt.
Vocabulary read_stored_vocabulary(const Metadata& metadata, const std::string& file,
                                  const Limits& limits);

/// The text of `tokenizer.json`. Throws for a vocabulary that the file cannot hold.
std::string tokenizer_json(const Vocabulary& vocabulary);

}  // namespace loadstone::models::tokenizer
