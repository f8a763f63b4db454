#include "models/tokenizer/merges.h"

#include <algorithm>
#include <tuple>

namespace loadstone::models::tokenizer {
namespace {

/// A token, and the byte at which a merge joins it.
struct Joint {
  std::uint32_t id;
  std::uint32_t at;

  auto operator<=>(const Joint&) const = default;
};

bool begins_character(char byte) { return (byte & 0xC0) != 0x80; }

/// The work on a token's merges, and their size, grow with the square of its length.
void check_token_lengths(const Vocabulary& vocabulary) {
  std::uint64_t bytes = 0;
  for (const Token& token : vocabulary.tokens) {
    if (token.type == TokenType::Normal) bytes += token.text.size() * token.text.size();
  }
  check_limit(vocabulary.file, "the size in bytes of all ways to cut its tokens", bytes,
              vocabulary.limits.metadata_bytes, "metadata_bytes");
}

/// Every way to join two normal tokens into a third, in ascending order.
std::vector<Joint> possible_joints(const Vocabulary& vocabulary, const TextIndex& index) {
  check_token_lengths(vocabulary);
  const auto is_normal = [&](std::string_view text) {
    const std::optional<std::uint32_t> id = index.find(text);
    return id && vocabulary.tokens[*id].type == TokenType::Normal;
  };
  std::vector<Joint> joints;
  for (std::uint32_t id = 0; id < vocabulary.tokens.size(); ++id) {
    if (vocabulary.tokens[id].type != TokenType::Normal) continue;
    const std::string_view text = vocabulary.tokens[id].text;
    for (std::uint32_t at = 1; at < text.size(); ++at) {
      if (begins_character(text[at]) && is_normal(text.substr(0, at)) &&
          is_normal(text.substr(at))) {
        joints.push_back({id, at});
      }
    }
  }
  return joints;
}

Merge halves_of(const Vocabulary& vocabulary, Joint joint) {
  const std::string_view text = vocabulary.tokens[joint.id].text;
  return {text.substr(0, joint.at), text.substr(joint.at)};
}

std::vector<Joint> listed_joints(const Vocabulary& vocabulary, const TextIndex& index,
                                 std::span<const Merge> merges) {
  std::vector<Joint> joints;
  joints.reserve(merges.size());
  std::string joined;
  for (const auto& [left, right] : merges) {
    const std::optional<std::uint32_t> id = index.find(joined.assign(left).append(right));
    if (!id) {
      fail(ErrorCode::Malformed, "{}: model.merges joins {} and {}, which make no token",
           vocabulary.file, in_quotes(left), in_quotes(right));
    }
    joints.push_back({*id, static_cast<std::uint32_t>(left.size())});
  }
  return joints;
}

void require_every_joint(const Vocabulary& vocabulary, const TextIndex& index,
                         std::vector<Joint> joints) {
  std::ranges::sort(joints);
  std::vector<Joint> unlisted;
  std::ranges::set_difference(possible_joints(vocabulary, index), joints,
                              std::back_inserter(unlisted));
  if (unlisted.empty()) return;
  const auto [left, right] = halves_of(vocabulary, unlisted.front());
  fail(ErrorCode::Unsupported,
       "{}: model.merges does not join {} and {}, and llama.cpp would, as SentencePiece does",
       vocabulary.file, in_quotes(left), in_quotes(right));
}

/// Applies a list of merges to one word at a time.
class WordMerger {
 public:
  explicit WordMerger(const MetadataValue& merges) : ranks_(merge_texts(merges)) {}

  bool makes_one_token(std::string_view word) {
    parts_.clear();
    for (std::size_t at = 0; at < word.size(); ++at) {
      if (begins_character(word[at])) parts_.push_back({at});
    }
    parts_.push_back({word.size()});
    for (std::size_t part = 0; part < parts_.size(); ++part) rank(word, part);
    while (parts_.size() > 2) {
      const auto best = std::ranges::min_element(parts_, {}, &Part::rank);
      if (best->rank == kUnlisted) return false;
      const std::size_t part = best - parts_.begin();
      parts_.erase(best + 1);
      rank(word, part);
      if (part != 0) rank(word, part - 1);
    }
    return true;
  }

 private:
  static constexpr std::uint32_t kUnlisted = UINT32_MAX;

  struct Part {
    std::size_t start;
    std::uint32_t rank = kUnlisted;  // Of the merge with the next part.
  };

  static std::vector<std::string_view> merge_texts(const MetadataValue& merges) {
    std::vector<std::string_view> texts;
    for (const MetadataValue& merge : std::get<MetadataValue::List>(merges.value())) {
      texts.emplace_back(std::get<std::string>(merge.value()));
    }
    return texts;
  }

  void rank(std::string_view word, std::size_t part) {
    parts_[part].rank = kUnlisted;
    if (part + 2 >= parts_.size()) return;
    const std::size_t start = parts_[part].start;
    pair_.assign(word.substr(start, parts_[part + 2].start - start));
    pair_.insert(parts_[part + 1].start - start, 1, ' ');
    parts_[part].rank = ranks_.find(pair_).value_or(kUnlisted);
  }

  TextIndex ranks_;
  std::vector<Part> parts_;  // The last one only marks the word's end.
  std::string pair_;
};

}  // namespace

std::optional<Merge> split_merge(std::string_view text) {
  const std::size_t space = text.find(' ');
  if (space == 0 || space == std::string_view::npos || space != text.rfind(' ') ||
      space + 1 == text.size()) {
    return std::nullopt;
  }
  return Merge{text.substr(0, space), text.substr(space + 1)};
}

void list_merges(Vocabulary& vocabulary, std::span<const Merge> merges) {
  if (merges.empty()) return;
  check_limit(vocabulary.file, "the size in bytes of its merges' metadata",
              merges.size() * sizeof(MetadataValue), vocabulary.limits.metadata_bytes,
              "metadata_bytes");
  MetadataValue::List list;
  list.reserve(merges.size());
  for (const auto& [left, right] : merges) {
    std::string text(left.size() + 1 + right.size(), ' ');
    left.copy(text.data(), left.size());
    right.copy(&text[left.size() + 1], right.size());
    if (!split_merge(text)) {
      fail(ErrorCode::Unsupported, "{}: model.merges joins {} and {}, and GGUF's have no spaces",
           vocabulary.file, in_quotes(left), in_quotes(right));
    }
    list.emplace_back(std::move(text));
  }
  vocabulary.merges = std::move(list);
}

void mark_merged_tokens(Vocabulary& vocabulary, std::span<const Merge> merges) {
  for (const Joint joint : listed_joints(vocabulary, TextIndex(vocabulary.tokens), merges)) {
    vocabulary.tokens[joint.id].is_merged = true;
  }
}

void score_by_merges(Vocabulary& vocabulary, std::span<const Merge> merges) {
  std::vector<Token>& tokens = vocabulary.tokens;
  const TextIndex index(tokens);
  const std::vector<Joint> joints = listed_joints(vocabulary, index, merges);
  require_every_joint(vocabulary, index, joints);

  // Pieces whose merges are mingled had the same score, and get the same again.
  std::vector<std::size_t> last_rank(tokens.size());
  for (std::size_t rank = 0; rank < joints.size(); ++rank) last_rank[joints[rank].id] = rank;
  float score = 0;
  std::size_t end_of_tie = 0;
  for (std::size_t rank = 0; rank < joints.size(); ++rank) {
    if (rank > end_of_tie) --score;
    tokens[joints[rank].id].score = score;
    tokens[joints[rank].id].is_merged = true;
    end_of_tie = std::max(end_of_tie, last_rank[joints[rank].id]);
  }
}

std::vector<Merge> merges_by_scores(const Vocabulary& vocabulary, const TextIndex& index) {
  std::vector<Joint> joints = possible_joints(vocabulary, index);
  // Of equal scores the leftmost pair wins, so a run of spaces grows from its left. A list of
  // merges does the same if the longest left half comes first.
  std::ranges::stable_sort(joints, std::ranges::greater(), [&](Joint joint) {
    const Token& token = vocabulary.tokens[joint.id];
    return std::tuple(token.score, joint.at, token.text.size());
  });
  std::vector<Merge> merges;
  merges.reserve(joints.size());
  for (const Joint joint : joints) merges.push_back(halves_of(vocabulary, joint));
  return merges;
}

std::vector<std::string> unmerged_tokens(const Vocabulary& vocabulary) {
  check_token_lengths(vocabulary);
  WordMerger merger(vocabulary.merges);
  std::vector<std::string> texts;
  for (const Token& token : vocabulary.tokens) {
    if (token.type == TokenType::Normal && !merger.makes_one_token(token.text)) {
      texts.push_back(token.text);
    }
  }
  return texts;
}

}  // namespace loadstone::models::tokenizer
