// The tokenizer's keys of a model that came from GGUF, after a view has replaced some of its files.

#include <algorithm>

#include "engine/catalog.h"
#include "models/blocks/keys.h"
#include "models/gguf/model_keys.h"
#include "models/tokenizer/chat_templates.h"
#include "models/tokenizer/file_kinds.h"
#include "models/tokenizer/from_gguf/stored.h"
#include "models/tokenizer/outline.h"
#include "models/tokenizer/stops.h"
#include "models/tokenizer/stripping.h"
#include "models/tokenizer/to_gguf/folder.h"
#include "models/tokenizer/tokenizer.h"
#include "schemes/ggml/ggml.h"

namespace loadstone::models::tokenizer {
namespace {

constexpr std::string_view kIdSuffix = "_token_id";

/// Whether a key of the old tokenizer holds beside the new one's. BERT's count of token types is
/// the model's, and a token that is still in its place keeps a role that no folder names, such as
/// those for filling in code.
bool outlives_tokenizer(const std::string& key, const StoredKeys& old, const StoredKeys& now) {
  if (!key.starts_with("tokenizer.") || key.ends_with(".token_type_count")) return true;
  if (!key.starts_with(kKeyPrefix) || !key.ends_with(kIdSuffix)) return false;
  const std::string with_suffix = key.substr(kKeyPrefix.size());
  const std::optional<std::int64_t> id =
      old.id(with_suffix.substr(0, with_suffix.rfind(kIdSuffix)));
  return id && *id < std::ssize(now.list("tokens")) &&
         old.list("tokens")[*id] == now.list("tokens")[*id];
}

Metadata with_tokenizer_keys(const Metadata& kept, const Checkpoint& model,
                             std::int64_t vocab_size) {
  Metadata metadata = tokenizer_metadata(model, vocab_size);
  for (const auto& [key, value] : kept) {
    if (key == kModelNameKey) {
      set_model_name(metadata, value.text());
    } else if (outlives_tokenizer(key, StoredKeys(kept), StoredKeys(metadata))) {
      metadata.emplace(key, value);
    }
  }
  const auto size = metadata.find(
      gguf::whole_key(kept.at(schemes::kGgufArchitecture).text(), keys::kVocabSize.gguf));
  if (size != metadata.end()) size->second = static_cast<std::uint32_t>(vocab_size);
  return metadata;
}

bool has_tokens_of(const Metadata& kept, const Outline& outline) {
  const std::span<const MetadataValue> tokens = StoredKeys(kept).list("tokens");
  const auto is_alike = [](const Token& token, const MetadataValue& text) {
    return token.text == text.text();
  };
  const std::vector<Token>& wanted = outline.vocabulary.tokens;
  return !wanted.empty() && std::ranges::mismatch(wanted, tokens, is_alike).in1 == wanted.end();
}

void set_role(Metadata& metadata, std::string_view role, std::int64_t id) {
  metadata[fmt::format("{}{}{}", kKeyPrefix, role, kIdSuffix)] = static_cast<std::uint32_t>(id);
}

/// Makes llama.cpp stop at a token, with one of GGUF's two spare keys if that takes one.
void add_stop_key(Metadata& metadata, std::int64_t id, const Checkpoint& model) {
  const StoredKeys stored(metadata);
  if (id < 0 || id >= std::ssize(stored.list("tokens"))) return;
  const std::string text = stored.list("tokens")[id].text();
  const std::vector<std::int64_t> stops = stop_token_ids(metadata);
  if (std::ranges::count(stops, id) != 0 || stop_text(text) != StopText::None) return;
  for (const char* role : kStopRoles) {
    if (!stored.id(role)) return set_role(metadata, role, id);
  }
  engine::Catalog::of(model).origin().warn(stop_without_key(model.name(), text));
}

/// llama.cpp knows tokenizers that Loadstone cannot translate, and the borrowed one may be the
/// file's own. If it has the file's tokens, this takes only their roles from it, and gives true.
bool take_roles_alone(Metadata& kept, const Checkpoint& model) {
  const Outline outline = read_outline(model);
  if (!has_tokens_of(kept, outline)) return false;
  const std::optional<std::int64_t> old_eos = StoredKeys(kept).id(kEos.in_gguf);
  for (const Role& role : kRoles) {
    const auto named = outline.named_ids.find(role.in_folder);
    if (named != outline.named_ids.end()) set_role(kept, role.in_gguf, named->second);
  }
  if (old_eos) add_stop_key(kept, *old_eos, model);
  return true;
}

}  // namespace

Metadata with_borrowed_tokenizer(Metadata kept, const Checkpoint& model, std::int64_t vocab_size) {
  const engine::Origin& origin = engine::Catalog::of(model).origin();
  const auto has = [&](FileKind kind) { return has_borrowed(origin.description, kind); };
  if (has(FileKind::Tokens) || has(FileKind::Settings)) {
    try {
      return with_tokenizer_keys(kept, model, vocab_size);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::Unsupported || !take_roles_alone(kept, model)) throw;
      origin.warn({WarningCode::Ignored,
                   fmt::format("{}; so {} keeps its tokenizer, which has the same tokens",
                               error.what(), model.name())});
    }
  }
  if (has(FileKind::ChatTemplate)) {
    std::erase_if(kept, [](const auto& entry) { return entry.first.starts_with(kTemplateKey); });
    kept.merge(chat_template_keys(model, side_settings(model, kTokenizerConfigFile)));
  }
  if (has(FileKind::GenerationConfig)) {
    const formats::Settings stops = side_settings(model, kGenerationConfigFile)["eos_token_id"];
    for (const formats::Settings& stop : stops.is_list() ? stops.items() : std::vector{stops}) {
      add_stop_key(kept, stop.integer(INT32_MIN, INT32_MAX).value_or(-1), model);
    }
  }
  return kept;
}

}  // namespace loadstone::models::tokenizer
