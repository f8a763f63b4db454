// Whole models.

#include <mutex>

#include "values.h"

struct loadstone_model {
  explicit loadstone_model(const loadstone::models::Decoder& decoder)
      : config(decoder.config), tensors(std::make_shared<loadstone::TensorMap>(decoder.tensors())) {
    for (const loadstone::models::LayerConfig& layer : config.layers) {
      try {
        frequencies.push_back(layer.rope.frequencies(config.head_dim));
      } catch (const loadstone::Error&) {
        frequencies.emplace_back();  // An unknown rope is the engine's to work out.
      }
    }
  }

  const loadstone::models::Config config;
  std::vector<std::vector<float>> frequencies;
  mutable std::mutex mutex;
  std::shared_ptr<const loadstone::TensorMap> tensors;  ///< Null once it is closed.
};

namespace loadstone::capi {
namespace {

std::int32_t flag(bool value) { return value ? 1 : 0; }

loadstone_config described(const models::Config& config) {
  return {.size = 0,
          .architecture = config.architecture.c_str(),
          .hidden_act = config.hidden_act.c_str(),
          .vocab_size = config.vocab_size,
          .hidden_size = config.hidden_size,
          .intermediate_size = config.intermediate_size,
          .num_hidden_layers = std::ssize(config.layers),
          .num_attention_heads = config.num_attention_heads,
          .num_key_value_heads = config.num_key_value_heads,
          .head_dim = config.head_dim,
          .max_position_embeddings = config.max_position_embeddings,
          .rms_norm_eps = config.rms_norm_eps,
          .embedding_scale = config.embedding_scale,
          .query_pre_attn_scalar = config.query_pre_attn_scalar.value_or(0),
          .final_logit_softcapping = config.final_logit_softcapping.value_or(0),
          .tie_word_embeddings = flag(config.tie_word_embeddings),
          .qkv_bias = flag(config.qkv_bias),
          .o_proj_bias = flag(config.o_proj_bias),
          .mlp_bias = flag(config.mlp_bias),
          .qk_norm = flag(config.qk_norm),
          .sandwich_norms = flag(config.sandwich_norms),
          .norms_add_one = flag(config.norms_add_one),
          .reserved = 0};
}

std::shared_ptr<const TensorMap> tensors_of(const loadstone_model* model) {
  const std::lock_guard lock(required(model, "model").mutex);
  if (!model->tensors) fail_argument("the model is closed");
  return model->tensors;
}

}  // namespace
}  // namespace loadstone::capi

using namespace loadstone;
using namespace loadstone::capi;

loadstone_status loadstone_load_model(const loadstone_checkpoint* checkpoint,
                                      const loadstone_load_options* options, loadstone_model** out,
                                      loadstone_error* error) {
  return giving(out, error,
                [&] { return models::load_decoder(inside(checkpoint), to_options(options)); });
}

void loadstone_model_release(loadstone_model* model) { delete model; }

loadstone_status loadstone_model_config(const loadstone_model* model, loadstone_config* out,
                                        loadstone_error* error) {
  return guarded(error, [&] { give(described(required(model, "model").config), out); });
}

loadstone_status loadstone_model_layer_config(const loadstone_model* model, size_t layer,
                                              loadstone_layer_config* out, loadstone_error* error) {
  return guarded(error, [&] {
    const std::vector<models::LayerConfig>& layers = required(model, "model").config.layers;
    if (layer >= layers.size()) fail_argument("the model has no layer " + std::to_string(layer));
    const std::vector<float>& frequencies = model->frequencies[layer];
    give({0, layers[layer].sliding_window.value_or(0), layers[layer].rope.attention_factor,
          frequencies.empty() ? nullptr : frequencies.data()},
         out);
  });
}

loadstone_status loadstone_model_tensor(const loadstone_model* model, const char* name,
                                        loadstone_tensor** out, loadstone_error* error) {
  return giving(out, error, [&] {
    const std::shared_ptr<const TensorMap> tensors = tensors_of(model);
    const std::string asked = text(name, "name");
    auto found = tensors->find(asked);
    if (found == tensors->end() && asked.starts_with("lm_head.") &&
        model->config.tie_word_embeddings) {
      found = tensors->find("model.embed_tokens" + asked.substr(asked.find('.')));
    }
    if (found != tensors->end()) return found->second;
    throw Error(ErrorCode::TensorNotFound, "the model has no tensor named \"" + asked + '"');
  });
}

loadstone_status loadstone_model_tensors(const loadstone_model* model, loadstone_iterator** out,
                                         loadstone_error* error) {
  return giving(out, error, [&] { return draining(*tensors_of(model)); });
}

void loadstone_model_close(loadstone_model* model) {
  if (model == nullptr) return;
  std::shared_ptr<const TensorMap> tensors;  // They go after the lock.
  const std::lock_guard lock(model->mutex);
  tensors.swap(model->tensors);
}
