#include "models/tokenizer/sentencepiece.h"

#include <algorithm>
#include <unordered_map>

#include "core/messages.h"

namespace loadstone::models::tokenizer {
namespace {

using PieceIds = std::unordered_map<std::string_view, std::uint32_t>;

/// A piece, and the place at which a merge joins it.
using Joint = std::pair<std::uint32_t, std::uint32_t>;

std::vector<Joint> joints_of(const Vocabulary& vocabulary, const PieceIds& ids,
                             std::span<const Merge> merges) {
  std::vector<Joint> joints;
  joints.reserve(merges.size());
  std::string joined;
  for (const auto& [left, right] : merges) {
    const auto found = ids.find(joined.assign(left).append(right));
    if (found == ids.end()) {
      fail(ErrorCode::Malformed, "{}: model.merges joins {} and {}, which make no token",
           vocabulary.file, in_quotes(left), in_quotes(right));
    }
    joints.emplace_back(found->second, left.size());
  }
  return joints;
}

void require_every_joint(const Vocabulary& vocabulary, const PieceIds& ids,
                         std::vector<Joint> joints) {
  std::ranges::sort(joints);
  const auto is_piece = [&](std::string_view text) {
    const auto found = ids.find(text);
    return found != ids.end() && vocabulary.tokens[found->second].type == TokenType::Normal;
  };
  for (std::uint32_t id = 0; id < vocabulary.tokens.size(); ++id) {
    if (vocabulary.tokens[id].type != TokenType::Normal) continue;
    const std::string_view text = vocabulary.tokens[id].text;
    for (std::uint32_t at = 1; at < text.size(); ++at) {
      if (!is_piece(text.substr(0, at)) || !is_piece(text.substr(at)) ||
          std::ranges::binary_search(joints, Joint{id, at})) {
        continue;
      }
      fail(ErrorCode::Unsupported,
           "{}: model.merges does not join {} and {}, and llama.cpp would, as SentencePiece does",
           vocabulary.file, in_quotes(text.substr(0, at)), in_quotes(text.substr(at)));
    }
  }
}

}  // namespace

void score_by_merges(Vocabulary& vocabulary, std::span<const Merge> merges) {
  std::vector<Token>& tokens = vocabulary.tokens;
  PieceIds ids(tokens.size());
  for (std::uint32_t id = 0; id < tokens.size(); ++id) ids.emplace(tokens[id].text, id);
  const std::vector<Joint> joints = joints_of(vocabulary, ids, merges);
  require_every_joint(vocabulary, ids, joints);

  // Pieces whose merges are mingled had the same score, and get the same again.
  std::vector<std::size_t> last_rank(tokens.size());
  for (std::size_t rank = 0; rank < joints.size(); ++rank) last_rank[joints[rank].first] = rank;
  float score = 0;
  std::size_t end_of_tie = 0;
  for (std::size_t rank = 0; rank < joints.size(); ++rank) {
    if (rank > end_of_tie) --score;
    tokens[joints[rank].first].score = score;
    tokens[joints[rank].first].is_merged = true;
    end_of_tie = std::max(end_of_tie, last_rank[joints[rank].first]);
  }
}

void find_byte_tokens(Vocabulary& vocabulary) {
  for (int byte = 0; byte < 256; ++byte) {
    const std::string text = fmt::format("<0x{:02X}>", byte);
    if (const std::optional<std::int64_t> id = vocabulary.find(text)) {
      vocabulary.tokens[*id].type = TokenType::Byte;
    } else if (byte >= 0x80 || !vocabulary.find(std::string(1, static_cast<char>(byte)))) {
      fail(ErrorCode::Unsupported, "{}: there is no token {}, and llama.cpp needs byte_fallback",
           vocabulary.file, text);
    }
  }
}

}  // namespace loadstone::models::tokenizer
