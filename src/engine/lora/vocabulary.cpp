#include "engine/lora/vocabulary.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "engine/quantization/scaled_weight.h"

namespace loadstone::engine {
namespace {

/// An encoder-decoder's `shared` comes first, since it may store copies under other names.
constexpr std::array<std::string_view, 6> kTokenEmbeddings{
    "shared", "embed_tokens", "wte", "word_embeddings", "tok_embeddings", "embed_in"};

std::string_view last_part(std::string_view path) { return path.substr(path.rfind('.') + 1); }

std::optional<std::string> stored_embedding(const Catalog& model, const ModelNames& names) {
  if (auto usual = names.find("model.embed_tokens.weight")) return usual;
  for (const std::string_view module : kTokenEmbeddings) {
    for (const TensorInfo& info : model.entries().infos) {
      if (info.name.ends_with(".weight") && last_part(module_of(info.name)) == module) {
        return info.name;
      }
    }
  }
  return std::nullopt;
}

/// The name that the embedding would have had, in a file that kept the head in its place.
std::optional<std::string> dropped_embedding(const Catalog& model, const ModelNames& names) {
  for (const auto& [norm, embedding] :
       {std::pair<std::string, const char*>{"norm", "embed_tokens"}, {"ln_f", "wte"}}) {
    const std::optional<std::string> name = names.find("model." + norm + ".weight");
    if (name && model.origin().config()) {
      return name->substr(0, name->rfind(norm)) + embedding + ".weight";
    }
  }
  return std::nullopt;
}

/// By the classes that the config names, or else by whether the embedding has a model around it.
bool has_head(const std::optional<formats::Settings>& config, std::string_view embedding) {
  static const RE2 with_head("CausalLM|LMHead|ConditionalGeneration|MaskedLM|PreTraining");
  if (!config || (*config)["architectures"].is_empty()) return embedding != "embed_tokens.weight";
  return std::ranges::any_of((*config)["architectures"].items(), [](const auto& entry) {
    return RE2::PartialMatch(entry.text().value_or(""), with_head);
  });
}

/// Where transformers has the head of a model with this embedding. Empty if that is not known.
std::string dropped_head(const std::string& embedding) {
  static const RE2 usual(R"(((model|language_model|transformer|decoder)\.)*)"
                         R"((embed_tokens|wte|word_embeddings)\.weight)");
  if (!RE2::FullMatch(embedding, usual)) return {};
  return embedding.starts_with("language_model.model.") ? "language_model.lm_head.weight"
                                                        : "lm_head.weight";
}

}  // namespace

std::optional<Vocabulary> find_vocabulary(const Catalog& model, const ModelNames& names) {
  const std::optional<formats::Settings> config = model.origin().config();
  std::optional<bool> flag;
  if (config) flag = (*config)["tie_word_embeddings"].flag();
  std::optional<std::string> embedding = stored_embedding(model, names);
  std::optional<std::string> head = names.find("lm_head.weight");
  if (!head) head = names.find("embed_out.weight");

  bool may_be_tied = flag.value_or(true);
  bool is_tied = may_be_tied;
  if (embedding && head) {
    is_tied =
        flag.value_or(model.step(model.index_of(*embedding)) == model.step(model.index_of(*head)));
  } else if (embedding) {
    is_tied = may_be_tied = may_be_tied && has_head(config, *embedding);
    head = is_tied ? dropped_head(*embedding) : "";
  } else if (head && is_tied) {
    embedding = dropped_embedding(model, names);
  }
  if (!embedding) return std::nullopt;
  // An encoder-decoder has more tied to its embedding, and T5's flag also scales its output.
  const bool has_encoder = config && (*config)["is_encoder_decoder"].flag().value_or(false);
  return Vocabulary{*embedding, *head, is_tied, may_be_tied, !head->empty() && !has_encoder};
}

bool is_embedding_name(std::string_view module) {
  const std::string_view name = last_part(module);
  return std::ranges::count(kTokenEmbeddings, name) != 0 || name == "wpe" ||
         name == "embed_positions" || name == "embed_tokens_per_layer" ||
         name.ends_with("embedding") || name.ends_with("embeddings");
}

}  // namespace loadstone::engine
