#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "models/tokenizer/vocabulary.h"

namespace loadstone::models::tokenizer {

/// Finds a text's place in a list. A vocabulary takes millions of look-ups, most of which miss, so
/// this is a flat table whose slots tell a miss without a visit to the text.
class TextIndex {
 public:
  /// The texts must outlive the index. Empty ones are left out, and of two alike the first stays.
  explicit TextIndex(std::vector<std::string_view> texts);
  explicit TextIndex(const std::vector<Token>& tokens);

  std::optional<std::uint32_t> find(std::string_view text) const {
    const Slot& slot = slots_[slot_of(text, std::hash<std::string_view>()(text))];
    return slot.place == kNowhere ? std::nullopt : std::optional(slot.place);
  }
  /// The places of the texts that repeat an earlier one.
  const std::vector<std::uint32_t>& repeats() const { return repeats_; }

 private:
  static constexpr std::uint32_t kNowhere = UINT32_MAX;

  struct Slot {
    std::uint32_t place = kNowhere;
    std::uint32_t tag = 0;
  };

  static std::uint32_t tag_of(std::uint64_t hash) {
    return static_cast<std::uint32_t>(hash >> 32U);
  }

  /// The slot that has the text, or the empty one where it belongs.
  std::size_t slot_of(std::string_view text, std::size_t hash) const {
    for (std::size_t at = hash;; ++at) {
      at &= slots_.size() - 1;
      const Slot& slot = slots_[at];
      if (slot.place == kNowhere || (slot.tag == tag_of(hash) && texts_[slot.place] == text)) {
        return at;
      }
    }
  }

  std::vector<std::string_view> texts_;
  std::vector<Slot> slots_;  // A power of two of them, and at most half are taken.
  std::vector<std::uint32_t> repeats_;
};

/// Throws if two tokens have one text, which neither llama.cpp nor transformers can hold.
void require_distinct_texts(const Vocabulary& vocabulary, const TextIndex& index);

}  // namespace loadstone::models::tokenizer
