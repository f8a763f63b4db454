#include <algorithm>

#include "core/messages.h"
#include "models/blocks/experts.h"
#include "models/gguf/config_maker.h"
#include "models/gguf/key_writer.h"

namespace loadstone::models {
namespace {

constexpr KeyRow kSparsePeriod =
    size_key("interleave_moe_layer_step", "1", "interleave_moe_layer_step");
constexpr KeyRow kSparseLayers{.key = "moe_layers", .type = KeyType::Json};
constexpr KeyRow kNormsRotatedHeads = flag_key("use_qk_norm", "true");
/// Early configs have a number for this flag.
constexpr KeyRow kTunesTemperature{
    .key = "attn_temperature_tuning", .type = KeyType::Json, .fallback = "true"};
/// llama.cpp takes a model of so many experts for Maverick, and norms the heads of any other.
constexpr std::int64_t kMaverickExperts = 128;

bool is_in_sparse_period(const Hyperparameters& model, int layer) {
  return (layer + 1) % model.size(kSparsePeriod.key) == 0;
}

bool is_llama4_sparse(const Hyperparameters& model, int layer) {
  const formats::Settings listed = model[kSparseLayers.key];
  const auto is_this = [&](const auto& item) { return item.integer(0, INT32_MAX) == layer; };
  return listed.is_set() ? std::ranges::any_of(listed.items(), is_this)
                         : is_in_sparse_period(model, layer);
}

void write_llama4(gguf::KeyWriter& file) {
  const Hyperparameters& model = file.model();
  require_every_fourth_layer_unrotated(file);
  for (int layer = 0; layer < model.layer_count(); ++layer) {
    if (model.is_full_layer(layer) == is_rotated_layer(model, layer))
      file.refuse("layer_types is irregular", "chunks the layers that have a rope");
    if (is_llama4_sparse(model, layer) != is_in_sparse_period(model, layer))
      file.refuse("moe_layers is irregular", "follows interleave_moe_layer_step");
  }
  if (model[kTunesTemperature.key].is_off())
    file.refuse("attn_temperature_tuning is off", "always applies it");
  if (const bool norms = model.flag(kNormsRotatedHeads.key);
      norms == (model.expert_count() == kMaverickExperts)) {
    file.refuse(fmt::format("use_qk_norm is {}", norms),
                fmt::format("uses {} with {} experts", !norms, model.expert_count()));
  }
}

void read_llama4(gguf::ConfigMaker& config) {
  read_rotated_layers(config);
  config[kNormsRotatedHeads.key] = config.file().size(keys::kExperts.gguf) != kMaverickExperts;
}

}  // namespace

/// Its rope pairs neighbouring values in transformers too, so no rows are reordered.
Family llama4_family() {
  using namespace keys;
  TensorRows rows = llama_rows({.qkv_bias = kAttentionBias.key, .output_bias = kAttentionBias.key});
  rename_on_hub(rows, {{"gate_proj", "layers.{layer}.feed_forward.gate_proj"},
                       {"up_proj", "layers.{layer}.feed_forward.up_proj"},
                       {"down_proj", "layers.{layer}.feed_forward.down_proj"}});
  for (const std::string_view role : {"gate_proj", "up_proj"})
    row_of(rows, role).shape = "intermediate_size_mlp, hidden_size";
  row_of(rows, "down_proj").shape = "hidden_size, intermediate_size_mlp";
  replace_some_mlps<is_llama4_sparse>(
      rows,
      with_shared_expert(routed_experts("layers.{layer}.feed_forward.router",
                                        {"layers.{layer}.feed_forward.experts.{expert}.gate_proj",
                                         "layers.{layer}.feed_forward.experts.{expert}.up_proj",
                                         "layers.{layer}.feed_forward.experts.{expert}.down_proj"}),
                         {"layers.{layer}.feed_forward.shared_expert.gate_proj",
                          "layers.{layer}.feed_forward.shared_expert.up_proj",
                          "layers.{layer}.feed_forward.shared_expert.down_proj"}));
  return {.name = "llama4",
          .title = "Llama 4",
          .kind = FamilyKind::Experts,
          .model_types = {"llama4", "llama4_text"},
          .usual_class = "Llama4ForCausalLM",
          .keys = with_keys(
              decoder_keys({.vocab_size = "202048",
                            .layers = "48",
                            .positions = "131072",
                            .hidden_size = "5120",
                            .mlp_size = "8192",
                            .heads = "40",
                            .key_heads = "8",
                            .head_dim = "128",
                            .eps = "1e-5",
                            .theta = "5e5"},
                           {kMlpSize.with_default("8192").in_gguf(kExpertSize.gguf),
                            size_key("intermediate_size_mlp", "16384", kMlpSize.gguf),
                            derived_key("shared_expert_intermediate_size", kMlpSize.key),
                            kNoAttentionBias, kSparsePeriod, kSparseLayers, kNormsRotatedHeads,
                            kRotatedLayers, kUnrotatedPeriod, kLayerTypes,
                            fixed_key("attention_chunk_size", KeyType::Json, "8192"),
                            kTunesTemperature, fixed_key("floor_scale", KeyType::Size, "8192"),
                            fixed_key("attn_scale", KeyType::Number, "0.1")}),
              local_expert_keys("16", "1")),
          .tensors = rows,
          .stacks = expert_stacks("layers.{layer}.feed_forward.experts.gate_up_proj",
                                  "layers.{layer}.feed_forward.experts.down_proj",
                                  {.name = {},
                                   .roles = {},
                                   .is_transposed = true,
                                   .is_on_hub = true,
                                   .is_apart_when_quantized = true}),
          .layer_types = {.other = "chunked_attention",
                          .is_full = [](const Hyperparameters& model,
                                        int layer) { return !is_rotated_layer(model, layer); }},
          .multimodal_prefix = "language_model.model",
          .extras = {{{"*vision_model.*"}, kVisionTower}},
          .mlx_lm = {.needs_text_config = true,
                     .experts = "layers.{layer}.feed_forward.experts",
                     .head = MlxLmHead::NeverTied},
          .llama_cpp = {.name = "llama4",
                        .rope_tensors = RopeTensors::Llama3,
                        .write = write_llama4,
                        .read = read_llama4}};
}

}  // namespace loadstone::models
