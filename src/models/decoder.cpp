#include "models/blocks/decoder.h"
#include "loadstone/models.h"
#include "models/binder.h"
#include "models/decoder_rows.h"
#include "models/guesses.h"

namespace loadstone::models {
namespace {

/// The module that holds all of a layer's.
std::string layer_name(const ModuleNames& names, std::size_t layer) {
  constexpr std::string_view kRole = "attention_norm";
  std::string name = names.module({find_role(decoder_rows(false), kRole), static_cast<int>(layer)});
  return name.erase(name.size() - name_in_layer(kRole).size() - 1);
}

}  // namespace

Decoder::Decoder(const Scope& root, Config model_config) : config(std::move(model_config)) {
  const TensorRows& rows = decoder_rows(config.sandwich_norms);
  const ModuleNames names = ModuleNames::found_in(root.names(), rows, kUsualBodyPrefix);
  const auto [embedding, head] = embedding_and_head(root, rows, names, config.tie_word_embeddings);
  embed_tokens = Embedding(root / embedding, config.vocab_size, config.hidden_size);
  lm_head = Linear(root / head, config.hidden_size, config.vocab_size, false);
  layers.reserve(config.layers.size());
  for (std::size_t i = 0; i < config.layers.size(); ++i) {
    layers.emplace_back(root / layer_name(names, i), config);
  }
  norm = RmsNorm(root / names.module({find_role(rows, kFinalNormRole)}), config.hidden_size,
                 config.rms_norm_eps, config.norms_add_one);
  root.ignore(vision_tower().globs);
  root.ignore(kRopeBuffers);
}

void Decoder::visit(const Visitor& visitor) {
  const bool is_tied = lm_head.weight.data() == embed_tokens.weight.data();
  const bool shares_lora =
      lm_head.lora && embed_tokens.lora && lm_head.lora->a.data() == embed_tokens.lora->a.data();
  embed_tokens.visit(usual_name(kEmbeddingRole), visitor);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    layers[i].visit(layer_name(ModuleNames::usual(kUsualBodyPrefix), i), visitor);
  }
  norm.visit(usual_name(kFinalNormRole), visitor);
  if (!is_tied) return lm_head.visit(usual_name(kHeadRole), visitor);
  Matrix adapted;  // A tied head may have an adapter's part to itself, or lack the embedding's.
  adapted.lora = lm_head.lora;
  static_cast<Matrix&>(lm_head) = embed_tokens;
  if (shares_lora) return;
  adapted.visit(usual_name(kHeadRole), visitor);
  lm_head.lora = adapted.lora;
}

TensorMap Decoder::tensors() const {
  TensorMap all;
  Decoder(*this).visit([&](const std::string& name, Tensor& tensor) { all.emplace(name, tensor); });
  return all;
}

std::uint64_t Decoder::bytes() const {
  std::uint64_t total = 0;
  for (const auto& [name, tensor] : tensors()) total += tensor.bytes();
  return total;
}

void Decoder::close() {
  visit([](const std::string& /*name*/, Tensor& tensor) { tensor = Tensor(); });
  lm_head.bias.reset();  // A tied head is not visited.
  displaced_.reset();
}

}  // namespace loadstone::models
