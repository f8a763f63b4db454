#include "core/messages.h"
#include "models/blocks/experts.h"
#include "models/gguf/config_maker.h"
#include "models/gguf/key_writer.h"

namespace loadstone::models {
namespace {

// Full layers have larger heads than sliding ones, and perhaps fewer of them for keys. transformers
// says so either by the two global keys, or layer by layer.
constexpr KeyRow kLayerSizes{.key = "per_layer_config", .type = KeyType::Json};
constexpr KeyRow kFullHeadDim = size_key("global_head_dim", "512");
constexpr KeyRow kFullKeyHeads{.key = "num_global_key_value_heads",
                               .formula = "num_key_value_heads"};
/// A full layer then has no values of its own.
constexpr KeyRow kKeysAreValues = flag_key("attention_k_eq_v", "false");
/// So many of the last layers use the keys and values of earlier ones.
constexpr KeyRow kSharingLayers{.key = "num_kv_shared_layers",
                                .type = KeyType::Count,
                                .fallback = "0",
                                .formula = "0",
                                .gguf = "attention.shared_kv_layers"};
/// Those layers then have an MLP of twice the size.
constexpr KeyRow kWidensMlp = flag_key("use_double_wide_mlp", "false");
constexpr KeyRow kInputPerLayer{.key = "hidden_size_per_layer_input",
                                .type = KeyType::Count,
                                .fallback = "256",
                                .formula = "0",
                                .gguf = "embedding_length_per_layer_input"};
constexpr KeyRow kBidirectionalTokens{.key = "use_bidirectional_attention", .type = KeyType::Json};
constexpr KeyRow kHasExperts = flag_key("enable_moe_block", "false");

constexpr std::string_view kLayerInputsRole = "embed_layer_inputs";

constexpr KeyRow unless_dense(KeyRow row) {
  return row.with(&KeyRow::type, KeyType::Count).with(&KeyRow::formula, "0");
}

bool has_own_keys(const Hyperparameters& model, int layer) {
  return layer < model.layer_count() - model.size(kSharingLayers.key);
}

bool has_own_values(const Hyperparameters& model, int layer) {
  return has_own_keys(model, layer) &&
         !(model.flag(kKeysAreValues.key) && model.is_full_layer(layer));
}

/// `in_full_layers` is the key that gives the size there, if the config does not list its layers.
std::int64_t gemma4_size(const Hyperparameters& model, int layer, std::string_view key,
                         std::string_view in_full_layers) {
  const formats::Settings listed = model[kLayerSizes.key];
  if (!model.given(kLayerSizes.key).exists())
    return model.size(model.is_full_layer(layer) ? in_full_layers : key);
  for (const int digits : {1, 2, 3}) {  // The numbers may be padded with zeros.
    if (const auto size = listed[fmt::format("{:0{}}", layer, digits)][key].integer(1, INT32_MAX))
      return *size;
  }
  return model.size(key);
}

std::int64_t gemma4_head_dim(const Hyperparameters& model, int layer) {
  return gemma4_size(model, layer, keys::kHeadDim.key, kFullHeadDim.key);
}

std::int64_t gemma4_key_heads(const Hyperparameters& model, int layer) {
  const std::string_view key = keys::kKeyHeads.key;
  return gemma4_size(model, layer, key, model.flag(kKeysAreValues.key) ? kFullKeyHeads.key : key);
}

std::int64_t gemma4_mlp_size(const Hyperparameters& model, int layer) {
  return model.size(keys::kMlpSize.key) *
         (model.flag(kWidensMlp.key) && !has_own_keys(model, layer) ? 2 : 1);
}

constexpr KeyRow kSlidingHeadDim{
    .key = keys::kHeadDim.key,
    .fallback = "256",
    .in_layer = gemma4_head_dim,
    .gguf = "attention.key_length_swa",
    .gguf_repeats = {"attention.value_length_swa", "rope.dimension_count_swa"}};

TensorRows needing(std::string_view key, TensorRows rows) {
  for (TensorRow& row : rows) row.needs = key;
  return rows;
}

/// The experts work beside the MLP, and each of the two has norms of its own.
TensorRows gemma4_experts() {
  TensorRows rows =
      routed_experts("layers.{layer}.router.proj", {"layers.{layer}.experts.{expert}.gate_proj",
                                                    "layers.{layer}.experts.{expert}.up_proj",
                                                    "layers.{layer}.experts.{expert}.down_proj"});
  insert_after(rows, "router",
               {parameter_row("router_input_scale", "layers.{layer}.router.scale",
                              "blk.{layer}.ffn_gate_inp.scale", "hidden_size"),
                parameter_row("expert_scales", "layers.{layer}.router.per_expert_scale",
                              "blk.{layer}.ffn_down_exps.scale", "num_experts"),
                norm_row("dense_output_norm", "layers.{layer}.post_feedforward_layernorm_1",
                         "blk.{layer}.post_ffw_norm_1"),
                norm_row("experts_norm", "layers.{layer}.pre_feedforward_layernorm_2",
                         "blk.{layer}.pre_ffw_norm_2"),
                norm_row("experts_output_norm", "layers.{layer}.post_feedforward_layernorm_2",
                         "blk.{layer}.post_ffw_norm_2")});
  return needing(kHasExperts.key, rows);
}

/// Unlike earlier Gemmas, its norms do not add 1.
TensorRows gemma4_rows() {
  TensorRows rows = llama_rows({.qkv_bias = keys::kAttentionBias.key,
                                .output_bias = keys::kAttentionBias.key,
                                .qk_norm = true,
                                .sandwich_norms = true});
  for (const std::string_view role : {"k_proj", "k_norm", "v_proj"}) {
    row_of(rows, role).is_in_layer = role == "v_proj" ? has_own_values : has_own_keys;
    row_of(rows, role).may_linger = true;
  }
  insert_after(rows, "down_proj", gemma4_experts());
  insert_after(
      rows, kEmbeddingRole,
      needing(
          kInputPerLayer.key,
          {{.role = kLayerInputsRole,
            .hub = "embed_tokens_per_layer",
            .gguf = "per_layer_token_embd",
            .shape = "vocab_size_per_layer_input, num_hidden_layers * hidden_size_per_layer_input",
            .cut = {0},
            .kind = WeightClass::Embedding},
           {.role = "layer_inputs_proj",
            .hub = "per_layer_model_projection",
            .gguf = "per_layer_model_proj",
            .shape = "num_hidden_layers * hidden_size_per_layer_input, hidden_size",
            .kind = WeightClass::Table},
           norm_row("layer_inputs_norm", "per_layer_projection_norm", "per_layer_proj_norm",
                    kInputPerLayer.key)}));
  insert_after(rows, "mlp_output_norm",
               {parameter_row("layer_scale", "layers.{layer}.layer_scalar",
                              "blk.{layer}.layer_output_scale.weight", "1")});
  insert_after(rows, "mlp_output_norm",
               needing(kInputPerLayer.key,
                       {{"layer_input_gate", "layers.{layer}.per_layer_input_gate",
                         "blk.{layer}.inp_gate", "hidden_size_per_layer_input, hidden_size"},
                        {"layer_input_proj", "layers.{layer}.per_layer_projection",
                         "blk.{layer}.proj", "hidden_size, hidden_size_per_layer_input"},
                        norm_row("layer_input_norm", "layers.{layer}.post_per_layer_input_norm",
                                 "blk.{layer}.post_norm")}));
  return rows;
}

void write_gemma4(gguf::KeyWriter& file) {
  using namespace keys;
  const Hyperparameters& model = file.model();
  if (model[kBidirectionalTokens.key].json() == R"("all")")
    file.refuse("use_bidirectional_attention is all", "is causal");
  if (model.size(kInputPerLayer.key) != 0 &&
      model.evaluate("vocab_size_per_layer_input") != model.size(kVocabSize.key)) {
    file.refuse("vocab_size_per_layer_input is not vocab_size", "has one vocabulary");
  }
  if (const std::int64_t own = model.evaluate("num_hidden_layers - num_kv_shared_layers");
      own < model.layer_count() && (own < 2 || !model.is_full_layer(static_cast<int>(own) - 1) ||
                                    model.is_full_layer(static_cast<int>(own) - 2))) {
    file.refuse(fmt::format("num_kv_shared_layers is {}", model.size(kSharingLayers.key)),
                "needs a sliding layer and then a full one just before those layers");
  }
  const std::int64_t full_head_dim = model.size(kHeadDim.key, model.layer_count() - 1);
  for (int layer = 0; layer < model.layer_count(); ++layer) {
    if (model.size(kHeadDim.key, layer) !=
        (model.is_full_layer(layer) ? full_head_dim : model.size(kHeadDim.key))) {
      file.refuse("per_layer_config is irregular", "has one head_dim for each type of layer");
    }
  }
  for (const std::string_view key :
       {kHeadDim.gguf, kHeadDim.gguf_repeats[0], kHeadDim.gguf_repeats[1]})
    file.set_size(key, full_head_dim);
  for (const KeyRow& row : {kMlpSize, kKeyHeads}) {
    file.set_by_layer(row.gguf, [&](int layer) { return model.size(row.key, layer); });
  }
}

void read_gemma4(gguf::ConfigMaker& config) {
  using namespace keys;
  const gguf::ModelKeys& file = config.file();
  const int last = config.layer_count() - 1;
  const std::vector<std::int64_t> mlp_sizes = file.by_layer(kMlpSize.gguf, last + 1);
  config[kMlpSize.key] = mlp_sizes.front();
  config[kWidensMlp.key] = mlp_sizes.back() != mlp_sizes.front();
  config["vocab_size_per_layer_input"] =
      config.rows_of(config.has_module(kLayerInputsRole, -1) ? kLayerInputsRole : kEmbeddingRole);

  const std::int64_t full_head_dim = config.same_size(kHeadDim, std::nullopt);
  const std::vector<std::int64_t> key_heads = file.by_layer(kKeyHeads.gguf, last + 1);
  config[kFullHeadDim.key] = full_head_dim;
  config[kKeyHeads.key] = key_heads.front();
  bool keys_are_values = false;
  for (int layer = 0; layer <= last; ++layer) {
    keys_are_values |= config.has_module("k_proj", layer) && !config.has_module("v_proj", layer);
  }
  config[kKeysAreValues.key] = keys_are_values;
  config[kFullKeyHeads.key] = key_heads.back();
  if (keys_are_values || key_heads.back() == key_heads.front()) return;
  for (int layer = 0; layer <= last; ++layer) {
    if (key_heads[layer] != key_heads.back()) continue;
    config[kLayerSizes.key][std::to_string(layer)] = {{kHeadDim.key, full_head_dim},
                                                      {kKeyHeads.key, key_heads.back()}};
  }
}

}  // namespace

Family gemma4_family() {
  using namespace keys;
  return {
      .name = "gemma4",
      .title = "Gemma 4",
      .model_types = {"gemma4", "gemma4_text"},
      .usual_class = "Gemma4ForCausalLM",
      .other_classes = {"Gemma4TextModel"},
      .keys = decoder_keys(
          {.vocab_size = "262144",
           .layers = "30",
           .positions = "131072",
           .hidden_size = "2304",
           .mlp_size = "9216",
           .heads = "8",
           .theta = "1e6",
           .tied = "true"},
          {kMlpSize.with_default("9216").with(&KeyRow::in_layer, gemma4_mlp_size),
           kKeyHeads.with_default("4").with(&KeyRow::in_layer, gemma4_key_heads),
           kSlidingHeadDim,
           kFullHeadDim,
           kFullKeyHeads,
           kLayerSizes,
           kKeysAreValues,
           kSharingLayers,
           kWidensMlp,
           kInputPerLayer,
           size_key("vocab_size_per_layer_input", "262144"),
           fixed_key(kActivation.key, KeyType::Text, R"("gelu_pytorch_tanh")")
               .spelled("hidden_activation"),
           kNoAttentionBias,
           kFinalSoftcap,
           kSlidingTheta,
           kRopeParameters.with_default(
               R"({"full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25}})"),
           kWindow.with_default("512"),
           kLayerTypes,
           kBidirectionalTokens,
           kHasExperts,
           unless_dense(kExperts),
           unless_dense(kExpertsUsed.spelled("top_k_experts")),
           unless_dense(kExpertSize.with(&KeyRow::other_spelling, "expert_intermediate_size"))}),
      .tensors = gemma4_rows(),
      .stacks =
          expert_stacks("layers.{layer}.experts.gate_up_proj", "layers.{layer}.experts.down_proj",
                        {.name = {}, .roles = {}, .is_on_hub = true}),
      .layer_types = {.period = "6", .ends_full = true},
      .sliding_rope = SlidingRope::Own,
      .scales_embedding = true,
      .extras = {{{"*embed_vision.*"}, "the projector of its vision tower"},
                 {{"*audio_tower.*", "*embed_audio.*"}, "the audio tower and its projector"}},
      .mlx_lm = {.experts = "layers.{layer}.experts.switch_glu",
                 .eight_bit_roles = {"router"},
                 .own_keys = {{kFullHeadDim.key, kHeadDim.key},
                              {kFullKeyHeads.key, kKeyHeads.key}}},
      .llama_cpp = {.name = "gemma4",
                    .rope_tensors = RopeTensors::Proportional,
                    .period = 6,
                    .lists_layer_types = true,
                    .needs_window = true,
                    .unadapted_roles = {"layer_inputs_proj"},
                    .write = write_gemma4,
                    .read = read_gemma4}};
}

}  // namespace loadstone::models
