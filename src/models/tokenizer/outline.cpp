#include "models/tokenizer/outline.h"

#include <algorithm>
#include <tuple>

#include "models/tokenizer/file_kinds.h"
#include "models/tokenizer/stops.h"
#include "models/tokenizer/to_gguf/folder.h"

namespace loadstone::models::tokenizer {
namespace {

/// The readers want room for the tokens beforehand. Gemma, which has the most, fills half of this.
constexpr std::int64_t kRoomForTokens = std::int64_t{1} << 19;

/// Runs `read`, and gives false if it meets what llama.cpp cannot run, or finds no file.
template <class Read>
bool is_readable_by(Read read) {
  try {
    read();
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Unsupported && error.code() != ErrorCode::FileNotFound) throw;
    return false;
  }
}

void find_named_ids(Outline& outline, const Folder& folder) {
  const formats::Settings older_config = side_settings(folder.model, kSpecialTokensFile);
  for (const Role& role : {kBos, kEos, kPadding}) {
    const std::string key = fmt::format("{}_token", role.in_folder);
    std::optional<std::string> text = token_text(folder.config[key]);
    if (!text) text = token_text(older_config[key]);
    const auto id = text ? outline.vocabulary.find(*text) : outline.vocabulary.id_of(role);
    if (id) outline.named_ids[role.in_folder] = *id;
  }
}

auto rules_of(const Vocabulary& each) {
  return std::tie(each.algorithm, each.splitter, each.merges, each.match_options, each.ids,
                  each.character_map, each.adds_space, each.trims_spaces, each.lowercases,
                  each.strips_accents, each.adds_bos, each.adds_eos, each.adds_separator);
}

}  // namespace

std::string_view Outline::text_of(std::int64_t id) const {
  if (id < 0 || id >= std::ssize(vocabulary.tokens)) return {};
  return vocabulary.tokens[id].text;
}

bool Outline::extends(const Outline& other) const {
  for (std::int64_t id = 0; id < std::ssize(other.vocabulary.tokens); ++id) {
    if (!other.text_of(id).empty() && other.text_of(id) != text_of(id)) return false;
  }
  return true;
}

bool Outline::is_same_as(const Outline& other) const {
  const auto parts = [](const Token& token) {
    return std::tie(token.text, token.score, token.type);
  };
  return is_whole && other.is_whole && named_ids == other.named_ids &&
         rules_of(vocabulary) == rules_of(other.vocabulary) &&
         std::ranges::equal(vocabulary.tokens, other.vocabulary.tokens, {}, parts, parts);
}

Outline read_outline(const Checkpoint& model) {
  const Folder folder{model, kRoomForTokens, side_settings(model, kTokenizerConfigFile)};
  Outline outline;
  Vocabulary& vocabulary = outline.vocabulary;
  outline.is_whole = is_readable_by([&] { vocabulary = read_vocabulary(folder); });
  if (!outline.is_whole) vocabulary = read_tokens_alone(folder);
  while (!vocabulary.tokens.empty() && vocabulary.tokens.back().text.empty()) {
    vocabulary.tokens.pop_back();
  }
  vocabulary.tokens.shrink_to_fit();
  find_named_ids(outline, folder);
  if (outline.is_whole) find_special_tokens(vocabulary, folder);
  for (const char* role : kStopRoles) vocabulary.ids.erase(role);  // The model's configs set those.
  return outline;
}

}  // namespace loadstone::models::tokenizer
