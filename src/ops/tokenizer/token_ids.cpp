#include "ops/tokenizer/token_ids.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/messages.h"
#include "engine/catalog.h"
#include "schemes/config_entries.h"

namespace loadstone::ops {
namespace {

namespace tokens = models::tokenizer;

std::optional<std::int64_t> id_named_as(const tokens::Role& role, const TokenizerChange& change) {
  const auto found = change.now.named_ids.find(role.in_folder);
  if (found == change.now.named_ids.end() || found->second >= change.rows.value_or(INT64_MAX)) {
    return std::nullopt;
  }
  return found->second;
}

/// Where a token of the old tokenizer is in the new one. A special token that was renamed keeps its
/// id, and one whose id now means ordinary text is gone.
std::optional<std::int64_t> id_after_change(std::int64_t id, const TokenizerChange& change) {
  const std::string_view text = change.old.text_of(id);
  const tokens::Vocabulary& now = change.now.vocabulary;
  if (text.empty() || now.tokens.empty() || text == change.now.text_of(id)) return id;
  if (const std::optional<std::int64_t> moved = now.find(text)) return moved;
  const bool is_renamed = id < std::ssize(now.tokens) && now.tokens[id].is_added();
  return is_renamed ? std::optional(id) : std::nullopt;
}

/// `entry` is what a config has for the role: null, an id or a list.
formats::Json ids_for_role(const tokens::Role& role, const formats::Json& entry,
                           const TokenizerChange& change, IdsOf ids_of, bool keeps_others) {
  std::vector<std::int64_t> ids;
  for (const formats::Json& each : entry) {  // A number is a range of one, and null of none.
    if (!each.is_number_integer()) continue;
    const auto id = each.get<std::int64_t>();
    if (const auto kept = ids_of == IdsOf::NewTokenizer ? id : id_after_change(id, change)) {
      ids.push_back(*kept);
    }
  }
  const std::optional<std::int64_t> named = id_named_as(role, change);
  if (named && std::ranges::count(ids, *named) == 0) {
    if (!keeps_others) ids.clear();
    ids.insert(ids.begin(), *named);
  }
  if (ids.empty()) return nullptr;
  return ids.size() == 1 && !entry.is_array() ? formats::Json(ids.front()) : formats::Json(ids);
}

}  // namespace

void check_rows_for_tokens(const TokenizerChange& change, const Checkpoint& model) {
  const tokens::Vocabulary& vocabulary = change.now.vocabulary;
  const auto plays = [&](const tokens::Role& role, std::int64_t id) {
    const auto found = change.now.named_ids.find(role.in_folder);
    return found != change.now.named_ids.end() && found->second == id;
  };
  std::vector<std::string> lacking;
  bool is_needed = false;
  for (std::int64_t id = change.rows.value_or(INT64_MAX); id < std::ssize(vocabulary.tokens);
       ++id) {
    const tokens::Token& token = vocabulary.tokens[id];
    if (token.text.empty() || token.text == change.old.text_of(id)) continue;
    lacking.push_back(token.text);
    is_needed |= !token.is_added() || plays(tokens::kBos, id) || plays(tokens::kEos, id);
  }
  if (lacking.empty()) return;
  const std::string fault = fmt::format(
      "{}: it has {} tokens, and the embedding of {} has {} rows, so none for {}", vocabulary.file,
      grouped(vocabulary.tokens.size()), model.name(), grouped(*change.rows), listed(lacking, 5));
  if (is_needed) {
    fail(ErrorCode::ShapeMismatch,
         "{}; save an adapter with its resized embeddings, or give --tokenizer one that fits",
         fault);
  }
  engine::Catalog::of(model).origin().warn({WarningCode::Nonstandard, fault});
}

std::optional<std::string> with_token_ids(const SideFile& config, const TokenizerChange& change,
                                          IdsOf ids_of, SingleEos single_eos) {
  bool is_changed = false;
  std::string text = formats::edited_json(config, [&](formats::Json& members) {
    const std::vector<formats::Json*> parts = schemes::models_in(members);
    for (formats::Json* part : parts) {
      for (const tokens::Role& role : {tokens::kBos, tokens::kEos, tokens::kPadding}) {
        const std::string key = fmt::format("{}_token_id", role.in_folder);
        const formats::Json entry = formats::member(*part, key.c_str());
        // The ids belong to the text model. A multimodal model may repeat them at the top.
        if (entry.is_null() && part != parts.front()) continue;
        const bool keeps_others = std::string_view(role.in_folder) == tokens::kEos.in_folder &&
                                  (entry.is_array() || single_eos == SingleEos::StillStops);
        formats::Json ids = ids_for_role(role, entry, change, ids_of, keeps_others);
        if (ids == entry) continue;
        (*part)[key] = std::move(ids);
        is_changed = true;
      }
    }
  });
  return is_changed ? std::optional(std::move(text)) : std::nullopt;
}

}  // namespace loadstone::ops
