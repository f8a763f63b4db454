#include "loadstone/models.h"
#include "models/names.h"

namespace loadstone::models {

Decoder::Decoder(const Scope& root, Config model_config) : config(std::move(model_config)) {
  const Scope text = text_scope(root);
  Scope embedding = text / "embed_tokens";
  Scope head = head_scope(root);
  if (config.tie_word_embeddings) {
    if (!head.contains("weight")) head = embedding;
    if (!embedding.contains("weight")) embedding = head;
  }
  embed_tokens = Embedding(embedding, config.vocab_size, config.hidden_size);
  lm_head = Linear(head, config.hidden_size, config.vocab_size, false);
  layers.reserve(config.layers.size());
  for (std::size_t i = 0; i < config.layers.size(); ++i) {
    layers.emplace_back(text / "layers" / i, config);
  }
  norm = RmsNorm(text / "norm", config.hidden_size, config.rms_norm_eps, config.norms_add_one);

  root.ignore(vision_tensors());
  text.ignore("*rotary_emb.inv_freq");  // Older files store what `Rope::frequencies` gives.
}

void Decoder::visit(const Visitor& visitor) {
  const bool is_tied = lm_head.weight.data() == embed_tokens.weight.data();
  const bool shares_lora =
      lm_head.lora && embed_tokens.lora && lm_head.lora->a.data() == embed_tokens.lora->a.data();
  embed_tokens.visit("model.embed_tokens", visitor);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    layers[i].visit("model.layers." + std::to_string(i), visitor);
  }
  norm.visit("model.norm", visitor);
  if (!is_tied) return lm_head.visit("lm_head", visitor);
  Matrix adapted;  // A tied head may have an adapter's part to itself, or lack the embedding's.
  adapted.lora = lm_head.lora;
  static_cast<Matrix&>(lm_head) = embed_tokens;
  if (shares_lora) return;
  adapted.visit("lm_head", visitor);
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
