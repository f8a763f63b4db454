// What describes a model, even a closed one: its family, its config and its modules.

#include "model.h"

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

const models::Config& config_of(const loadstone_model* model) {
  const models::ModelWeights& table = required(model, "model").table;
  if (table.config()) return *table.config();
  throw Error(ErrorCode::Unsupported, model->source +
                                          ": a decoder's config cannot describe the attention of " +
                                          table.architecture() + "; read its hyperparameters");
}

const char* null_if_empty(const std::string& name) { return name.empty() ? nullptr : name.c_str(); }

loadstone_module described_module(const loadstone_model& model, std::size_t index) {
  const models::Module& module = model.table.modules()[index];
  const ModuleTensorNames& names = model.tensor_names[index];
  const std::optional<Scaling>& scaling = module.scaling;
  return {.size = 0,
          .role = module.role.c_str(),
          .name = module.name.c_str(),
          .layer = module.layer,
          .expert = module.expert,
          .rows = module.rows,
          .columns = module.columns,
          .weight_name = null_if_empty(names.weight),
          .bias_name = null_if_empty(names.bias),
          .scaling_mode = scaling ? scaling->mode.c_str() : nullptr,
          .scaling_bits = scaling ? scaling->bits : 0,
          .reserved = 0,
          .scaling_block = {scaling ? scaling->block.at(0) : 0, scaling ? scaling->block.at(1) : 0},
          .scales_name = null_if_empty(names.scales),
          .biases_name = null_if_empty(names.biases),
          .other_scale_names = names.other_scales.data(),
          .other_scale_count = names.other_scales.size()};
}

static_assert(LOADSTONE_NO_INDEX == models::kNoIndex);

}  // namespace
}  // namespace loadstone::capi

using namespace loadstone;
using namespace loadstone::capi;

const char* loadstone_model_architecture(const loadstone_model* model) {
  return model == nullptr ? nullptr : model->table.architecture().c_str();
}

const loadstone_value* loadstone_model_hyperparameter(const loadstone_model* model,
                                                      const char* key) {
  if (model == nullptr || key == nullptr) return nullptr;
  const Metadata& all = model->table.hyperparameters();
  const auto found = all.find(key);
  return found == all.end() ? nullptr : borrowed_value(found->second);
}

const char* loadstone_model_hyperparameter_key(const loadstone_model* model, size_t index) {
  if (model == nullptr || index >= model->table.hyperparameters().size()) return nullptr;
  const auto first = model->table.hyperparameters().begin();
  return std::next(first, static_cast<std::ptrdiff_t>(index))->first.c_str();
}

size_t loadstone_model_module_count(const loadstone_model* model) {
  return model == nullptr ? 0 : model->table.modules().size();
}

loadstone_status loadstone_model_module(const loadstone_model* model, size_t index,
                                        loadstone_module* out, loadstone_error* error) {
  return guarded(error, [&] {
    check_index(index, required(model, "model").table.modules().size());
    give(described_module(*model, index), out);
  });
}

loadstone_status loadstone_model_at(const loadstone_model* model, const char* role, int32_t layer,
                                    int32_t expert, loadstone_module* out, loadstone_error* error) {
  return guarded(error, [&] {
    const models::ModelWeights& table = required(model, "model").table;
    const models::Module& module = table.at(text(role, "role"), layer, expert);
    give(described_module(*model, static_cast<std::size_t>(&module - table.modules().data())), out);
  });
}

loadstone_status loadstone_model_config(const loadstone_model* model, loadstone_config* out,
                                        loadstone_error* error) {
  return guarded(error, [&] { give(described(config_of(model)), out); });
}

loadstone_status loadstone_model_layer_config(const loadstone_model* model, size_t layer,
                                              loadstone_layer_config* out, loadstone_error* error) {
  return guarded(error, [&] {
    const std::vector<models::LayerConfig>& layers = config_of(model).layers;
    if (layer >= layers.size()) fail_argument("the model has no layer " + std::to_string(layer));
    const std::vector<float>& frequencies = model->frequencies[layer];
    give({0, layers[layer].sliding_window.value_or(0), layers[layer].rope.attention_factor,
          frequencies.empty() ? nullptr : frequencies.data()},
         out);
  });
}
