// Fills an engine's own structs from the table of roles. No tensor's name appears here.

#include "experts.h"

#include <string>

namespace decode {
namespace {

namespace models = loadstone::models;

models::RmsNorm norm_of(const models::ModelWeights& weights, std::string_view role,
                        int layer = models::kNoIndex) {
  models::RmsNorm norm;
  norm.weight = weights.at(role, layer).weight;
  norm.eps = weights.config()->rms_norm_eps;
  return norm;
}

models::Attention attention_of(const models::ModelWeights& weights, int layer) {
  models::Attention attention;
  attention.q_proj = weights.at("q_proj", layer);
  attention.k_proj = weights.at("k_proj", layer);
  attention.v_proj = weights.at("v_proj", layer);
  attention.o_proj = weights.at("o_proj", layer);
  attention.q_norm = norm_of(weights, "q_norm", layer);
  attention.k_norm = norm_of(weights, "k_norm", layer);
  return attention;
}

/// The layer's own MLP, or one of its experts.
models::Mlp mlp_of(const models::ModelWeights& weights, int layer, int expert = models::kNoIndex) {
  const std::string prefix = expert == models::kNoIndex ? "" : "expert_";
  models::Mlp mlp;
  mlp.gate_proj = weights.at(prefix + "gate_proj", layer, expert);
  mlp.up_proj = weights.at(prefix + "up_proj", layer, expert);
  mlp.down_proj = weights.at(prefix + "down_proj", layer, expert);
  return mlp;
}

Experts experts_of(const models::ModelWeights& weights, int layer) {
  const loadstone::Metadata& settings = weights.hyperparameters();
  Experts experts{.router = weights.at("router", layer),
                  .mlps = {},
                  .per_token = std::get<std::int64_t>(settings.at("num_experts_per_tok").value()),
                  .normalizes_chosen = std::get<bool>(settings.at("norm_topk_prob").value())};
  for (int expert = 0; expert < experts.router.rows; ++expert) {
    experts.mlps.push_back(mlp_of(weights, layer, expert));
  }
  return experts;
}

}  // namespace

Model load_mixture(const loadstone::Input& input, const loadstone::LoadOptions& options) {
  // The tensors are shared, so they outlive `weights`.
  const models::ModelWeights weights = models::load_model(input, options);
  Model model;
  models::Decoder& decoder = model.decoder;
  decoder.config = weights.config().value();
  static_cast<models::Matrix&>(decoder.embed_tokens) = weights.at("embed_tokens");
  for (int index = 0; index < std::ssize(decoder.config.layers); ++index) {
    models::Layer& layer = decoder.layers.emplace_back();
    layer.attention_norm = norm_of(weights, "attention_norm", index);
    layer.attention = attention_of(weights, index);
    layer.mlp_norm = norm_of(weights, "mlp_norm", index);
    if (weights.find("router", index) != nullptr) {
      model.experts[index] = experts_of(weights, index);
    } else {
      layer.mlp = mlp_of(weights, index);
    }
  }
  decoder.norm = norm_of(weights, "norm");
  decoder.lm_head = weights.at("lm_head");
  return model;
}

}  // namespace decode
