// Whether a model's head is its embedding. For a known family, its config and the default in its
// table decide, as they do when it is bound. Any other model's answer is a guess.

#include <re2/re2.h>

#include <algorithm>

#include "engine/copies.h"
#include "loadstone/scope.h"
#include "models/blocks/decoder.h"
#include "models/blocks/keys.h"
#include "models/guesses.h"
#include "models/model.h"
#include "schemes/scheme.h"

namespace loadstone::models {
namespace {

/// The names that the two have, or would have if they were stored. Either may be empty.
struct TiedNames {
  std::string embedding;
  std::string head;
};

std::string guess_stored_embedding(const Model& model) {
  if (auto usual = model.find("model.embed_tokens.weight")) return *usual;
  for (const std::string_view wanted : token_embedding_modules()) {
    for (const TensorInfo& info : model.checkpoint().infos()) {
      const std::string_view module = schemes::module_of(info.name);
      if (info.name.ends_with(".weight") && module.substr(module.rfind('.') + 1) == wanted) {
        return info.name;
      }
    }
  }
  return {};
}

/// In a file that kept the head in its place, the embedding would stand beside the final norm.
std::string guess_dropped_embedding(const Model& model) {
  for (const auto& [norm, embedding] :
       {std::pair<std::string, const char*>{"norm", "embed_tokens"}, {"ln_f", "wte"}}) {
    const std::optional<std::string> name = model.find("model." + norm + ".weight");
    if (name && model.config()) return name->substr(0, name->rfind(norm)) + embedding + ".weight";
  }
  return {};
}

/// Where transformers has the head of a model with this embedding, if that is known.
std::string guess_dropped_head(const std::string& embedding) {
  static const RE2 usual(R"(((model|language_model|transformer|decoder)\.)*)"
                         R"((embed_tokens|wte|word_embeddings|backbone\.embeddings)\.weight)");
  if (!RE2::FullMatch(embedding, usual)) return {};
  return embedding.starts_with("language_model.model.") ? "language_model.lm_head.weight"
                                                        : "lm_head.weight";
}

TiedNames tied_names(const Model& model) {
  if (const Family* family = model.family(); family && family->tensor(kHeadRole) != nullptr) {
    return {model.names().weight({family->tensor(kEmbeddingRole)}),
            model.names().weight({family->tensor(kHeadRole)})};
  }
  TiedNames names{guess_stored_embedding(model), model.find("lm_head.weight").value_or("")};
  if (names.head.empty()) names.head = model.find("embed_out.weight").value_or("");
  if (names.head.empty()) names.head = guess_dropped_head(names.embedding);
  if (names.embedding.empty() && !names.head.empty())
    names.embedding = guess_dropped_embedding(model);
  return names;
}

/// Whether the model has a head at all. The config's classes tell. With none, an embedding whose
/// name has no prefix is that of a model's body alone.
bool has_head(const std::optional<formats::Settings>& config, std::string_view embedding) {
  static const RE2 with_head("CausalLM|LMHead|ConditionalGeneration|MaskedLM|PreTraining");
  if (!config || (*config)["architectures"].is_empty()) return embedding != "embed_tokens.weight";
  return std::ranges::any_of((*config)["architectures"].items(), [](const auto& entry) {
    return RE2::PartialMatch(entry.text().value_or(""), with_head);
  });
}

}  // namespace

std::optional<Ties> Model::ties() const {
  const auto [embedding, head] = tied_names(*this);
  Ties ties{embedding, head};
  const KeyRow* row = family_ != nullptr && config() ? family_->key(keys::kTied.key) : nullptr;
  if (config()) {
    ties.declared =
        (row != nullptr ? hyperparameters().given(row->key) : (*config())[keys::kTied.key]).flag();
  }
  const bool by_default = row != nullptr && row->fallback == "true";
  ties.may_be_tied = ties.declared.value_or(true);
  // With only one of the two stored, a model of no known family is taken to be tied.
  ties.is_tied = ties.declared.value_or(row == nullptr || by_default);

  const std::optional<std::size_t> embedding_index = catalog().find(embedding);
  const std::optional<std::size_t> head_index = catalog().find(head);
  if (embedding_index && head_index) {
    const bool share_memory = catalog().step(*embedding_index) == catalog().step(*head_index);
    ties.is_tied = ties.declared.value_or(by_default || share_memory);
  } else if (embedding_index) {
    ties.is_tied = ties.may_be_tied = ties.is_tied && has_head(config(), embedding);
    if (!ties.is_tied) ties.head.clear();
  } else if (!head_index || !ties.is_tied || embedding.empty()) {
    return std::nullopt;
  }
  // An encoder-decoder has more tied to its embedding, and T5's flag also scales its output.
  const bool has_encoder = config() && (*config())["is_encoder_decoder"].flag().value_or(false);
  ties.can_be_untied = !ties.head.empty() && !has_encoder;
  return ties;
}

StoredHead compare_stored_head(const Checkpoint& checkpoint, const Ties& ties,
                               const LoadOptions& options) {
  if (!checkpoint.contains(ties.embedding) || !checkpoint.contains(ties.head)) {
    return StoredHead::None;
  }
  const Scope embedding = Scope(checkpoint) / schemes::module_of(ties.embedding);
  const Scope head = Scope(checkpoint) / schemes::module_of(ties.head);
  const std::vector<std::string> parts = head.names();  // With any scales and biases.
  const auto is_copied = [&](const std::string& part) {
    return engine::is_copy_of(checkpoint, head.info(part), embedding.info(part), options);
  };
  return parts == embedding.names() && std::ranges::all_of(parts, is_copied)
             ? StoredHead::Copy
             : StoredHead::Different;
}

}  // namespace loadstone::models
