#include "models/tokenizer/text_index.h"

#include <algorithm>
#include <bit>

namespace loadstone::models::tokenizer {
namespace {

std::vector<std::string_view> texts_of(const std::vector<Token>& tokens) {
  std::vector<std::string_view> texts(tokens.size());
  std::ranges::transform(tokens, texts.begin(), &Token::text);
  return texts;
}

}  // namespace

TextIndex::TextIndex(std::vector<std::string_view> texts)
    : texts_(std::move(texts)), slots_(std::bit_ceil(2 * texts_.size())) {
  for (std::uint32_t place = 0; place < texts_.size(); ++place) {
    if (texts_[place].empty()) continue;
    const std::size_t hash = std::hash<std::string_view>()(texts_[place]);
    Slot& slot = slots_[slot_of(texts_[place], hash)];
    if (slot.place == kNowhere) {
      slot = {place, tag_of(hash)};
    } else {
      repeats_.push_back(place);
    }
  }
}

TextIndex::TextIndex(const std::vector<Token>& tokens) : TextIndex(texts_of(tokens)) {}

void require_distinct_texts(const Vocabulary& vocabulary, const TextIndex& index) {
  if (index.repeats().empty()) return;
  fail(ErrorCode::Unsupported, "{}: the token {} has two ids, and llama.cpp allows one",
       vocabulary.file, in_quotes(vocabulary.tokens[index.repeats().front()].text));
}

}  // namespace loadstone::models::tokenizer
