#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "loadstone/checkpoint.h"
#include "models/tokenizer/vocabulary.h"

namespace loadstone::models::tokenizer {

/// As much as can be read of a folder's tokenizer, whether or not llama.cpp can run it, and whether
/// or not the model has a row for each token.
struct Outline {
  /// Its tokens end with the tokenizer's last. It has none if they cannot be read.
  Vocabulary vocabulary{};
  bool is_whole = false;  ///< The vocabulary has the tokenizer's rules too.
  /// By `Role::in_folder`, the BOS, EOS and padding that the tokenizer itself names.
  std::map<std::string, std::int64_t> named_ids{};

  /// Empty if there is no such token.
  std::string_view text_of(std::int64_t id) const;
  /// Whether it has each of the other's tokens, under the same id.
  bool extends(const Outline& other) const;
  /// True only if both are known to give each text the same ids, whichever files hold them.
  bool is_same_as(const Outline& other) const;
};

/// Throws for a damaged tokenizer.
Outline read_outline(const Checkpoint& model);

}  // namespace loadstone::models::tokenizer
