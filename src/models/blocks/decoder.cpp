#include "models/blocks/decoder.h"

#include <algorithm>

#include "core/messages.h"
#include "models/gguf/config_maker.h"
#include "models/gguf/key_writer.h"
#include "models/hyperparameters.h"

namespace loadstone::models {

KeyRows with_keys(KeyRows rows, const KeyRows& changes) {
  for (const KeyRow& change : changes) {
    const auto same = std::ranges::find(rows, change.key, &KeyRow::key);
    (same == rows.end() || change.key.empty() ? rows.emplace_back(change) : *same) = change;
  }
  return rows;
}

KeyRows decoder_keys(const DecoderDefaults& defaults, const KeyRows& changes) {
  using namespace keys;
  return with_keys(
      {kVocabSize.with_default(defaults.vocab_size), kLayers.with_default(defaults.layers),
       kPositions.with_default(defaults.positions), kHiddenSize.with_default(defaults.hidden_size),
       kMlpSize.with_default(defaults.mlp_size), kHeads.with_default(defaults.heads),
       kKeyHeads.with_default(defaults.key_heads), kHeadDim.with_default(defaults.head_dim),
       kRmsNormEps.with_default(defaults.eps), kActivation, kTied.with_default(defaults.tied),
       kRopeTheta.with_default(defaults.theta)},
      changes);
}

TensorRows llama_rows(const LlamaVariant& variant) {
  const auto norm = [&](std::string_view role, std::string_view hub, std::string_view gguf,
                        std::string_view size = "hidden_size") {
    return norm_row(role, hub, gguf, size, variant.norms);
  };
  // Without sandwich norms this name means the MLP's input, and with them the attention's output.
  constexpr std::string_view kPostAttention = "layers.{layer}.post_attention_layernorm";

  TensorRows rows{
      {.role = kEmbeddingRole,
       .hub = "embed_tokens",
       .gguf = "token_embd",
       .shape = "vocab_size, hidden_size",
       .cut = {0},
       .kind = WeightClass::Embedding},
      norm("attention_norm", "layers.{layer}.input_layernorm", "blk.{layer}.attn_norm"),
      {.role = "q_proj",
       .hub = "layers.{layer}.self_attn.q_proj",
       .gguf = "blk.{layer}.attn_q",
       .shape = "num_attention_heads * head_dim, hidden_size",
       .bias = variant.qkv_bias,
       .transforms = variant.queries_and_keys,
       .cut = {0, keys::kHeads.key},
       .kind = WeightClass::Queries},
      {.role = "k_proj",
       .hub = "layers.{layer}.self_attn.k_proj",
       .gguf = "blk.{layer}.attn_k",
       .shape = "num_key_value_heads * head_dim, hidden_size",
       .bias = variant.qkv_bias,
       .transforms = variant.queries_and_keys,
       .cut = {0, keys::kKeyHeads.key},
       .kind = WeightClass::Keys},
      {.role = "v_proj",
       .hub = "layers.{layer}.self_attn.v_proj",
       .gguf = "blk.{layer}.attn_v",
       .shape = "num_key_value_heads * head_dim, hidden_size",
       .bias = variant.qkv_bias,
       .cut = {0, keys::kKeyHeads.key},
       .kind = WeightClass::Values},
      norm("q_norm", "layers.{layer}.self_attn.q_norm", "blk.{layer}.attn_q_norm", "head_dim"),
      norm("k_norm", "layers.{layer}.self_attn.k_norm", "blk.{layer}.attn_k_norm", "head_dim"),
      {.role = "o_proj",
       .hub = "layers.{layer}.self_attn.o_proj",
       .gguf = "blk.{layer}.attn_output",
       .shape = "hidden_size, num_attention_heads * head_dim",
       .bias = variant.output_bias,
       .cut = {1, keys::kHeads.key},
       .kind = WeightClass::AttentionOutput},
      norm("mlp_norm",
           variant.sandwich_norms ? "layers.{layer}.pre_feedforward_layernorm" : kPostAttention,
           "blk.{layer}.ffn_norm"),
      {.role = "gate_proj",
       .hub = "layers.{layer}.mlp.gate_proj",
       .gguf = "blk.{layer}.ffn_gate",
       .shape = "intermediate_size, hidden_size",
       .bias = variant.mlp_bias,
       .cut = {0},
       .kind = WeightClass::Gate},
      {.role = "up_proj",
       .hub = "layers.{layer}.mlp.up_proj",
       .gguf = "blk.{layer}.ffn_up",
       .shape = "intermediate_size, hidden_size",
       .bias = variant.mlp_bias,
       .cut = {0},
       .kind = WeightClass::Up},
      {.role = "down_proj",
       .hub = "layers.{layer}.mlp.down_proj",
       .gguf = "blk.{layer}.ffn_down",
       .shape = "hidden_size, intermediate_size",
       .bias = variant.mlp_bias,
       .cut = {1},
       .kind = WeightClass::Down},
      norm("attention_output_norm", kPostAttention, "blk.{layer}.post_attention_norm"),
      norm("mlp_output_norm", "layers.{layer}.post_feedforward_layernorm",
           "blk.{layer}.post_ffw_norm"),
      norm(kFinalNormRole, "norm", "output_norm"),
      {.role = kHeadRole,
       .hub = "lm_head",
       .gguf = "output",
       .shape = "vocab_size, hidden_size",
       .cut = {0},
       .kind = WeightClass::Head,
       .is_head = true}};
  std::erase_if(rows, [&](const TensorRow& row) {
    return (!variant.qk_norm && (row.role == "q_norm" || row.role == "k_norm")) ||
           (!variant.sandwich_norms && row.role.ends_with("_output_norm"));
  });
  return rows;
}

TensorRow norm_row(std::string_view role, std::string_view hub, std::string_view gguf,
                   std::string_view size, Transforms transforms) {
  return {role, hub, gguf, size, {}, std::move(transforms), {}, WeightClass::Norm};
}

TensorRow parameter_row(std::string_view role, std::string_view hub, std::string_view gguf,
                        std::string_view shape, Cut cut, Transforms transforms) {
  return {.role = role,
          .hub = hub,
          .gguf = gguf,
          .shape = shape,
          .transforms = std::move(transforms),
          .cut = std::move(cut),
          .kind = WeightClass::Table,
          .is_parameter = true};
}

TensorRow fused_qkv_row(std::string_view hub, std::string_view bias) {
  const Cut::Part keys_or_values{"num_key_value_heads * head_dim", keys::kKeyHeads.key};
  return {
      .role = "qkv_proj",
      .hub = hub,
      .gguf = "blk.{layer}.attn_qkv",
      .shape = "num_attention_heads * head_dim + 2 * num_key_value_heads * head_dim, hidden_size",
      .bias = bias,
      .cut = {.axis = 0,
              .parts = {{"num_attention_heads * head_dim", keys::kHeads.key},
                        keys_or_values,
                        keys_or_values}},
      .kind = WeightClass::Values};
}

TensorRow fused_gate_up_row(std::string_view hub) {
  return {.role = "gate_up_proj",
          .hub = hub,
          .gguf = "blk.{layer}.ffn_up",
          .shape = "2 * intermediate_size, hidden_size",
          .cut = {.axis = 0, .parts = {{keys::kMlpSize.key}, {keys::kMlpSize.key}}},
          .kind = WeightClass::Up};
}

TensorRow classifier_row(std::string_view hub, std::string_view bias) {
  return {.role = kClassifierRole,
          .hub = hub,
          .gguf = "cls.output",
          .shape = "any, hidden_size",
          .bias = bias,
          .is_head = true,
          .is_optional = true};
}

bool norms_add_one(const Family& family) {
  const TensorRow* norm = family.tensor(kFinalNormRole);
  return norm != nullptr && !norm->transforms.empty();
}

TensorRow& row_of(TensorRows& rows, std::string_view role) {
  return rows.at(std::ranges::find(rows, role, &TensorRow::role) - rows.begin());
}

void rename_on_hub(TensorRows& rows,
                   std::initializer_list<std::pair<std::string_view, std::string_view>> names) {
  for (const auto& [role, name] : names) row_of(rows, role).hub = name;
}

void insert_after(TensorRows& rows, std::string_view role, const TensorRows& more) {
  rows.insert(rows.begin() + (&row_of(rows, role) - rows.data()) + 1, more.begin(), more.end());
}

void replace_roles(TensorRows& rows, std::initializer_list<std::string_view> roles,
                   const TensorRows& others) {
  insert_after(rows, *std::rbegin(roles), others);
  for (const std::string_view role : roles) {
    rows.erase(rows.begin() + (&row_of(rows, role) - rows.data()));
  }
}

void add_other_mixer(TensorRows& rows, TensorRows others) {
  for (TensorRow& row : std::span(&row_of(rows, "q_proj"), &row_of(rows, "o_proj") + 1)) {
    row.is_in_layer = [](const Hyperparameters& model, int layer) {
      return model.is_full_layer(layer);
    };
  }
  for (TensorRow& row : others) {
    row.is_in_layer = [](const Hyperparameters& model, int layer) {
      return !model.is_full_layer(layer);
    };
  }
  insert_after(rows, "o_proj", others);
}

void add_draft_rows(TensorRows& rows, const Transforms& norms) {
  TensorRows draft{{.role = kDraftInputRole,
                    .hub = "layers.{layer}.eh_proj",
                    .gguf = "blk.{layer}.nextn.eh_proj",
                    .shape = "hidden_size, 2 * hidden_size"},
                   norm_row("draft_embedding_norm", "layers.{layer}.enorm",
                            "blk.{layer}.nextn.enorm", "hidden_size", norms),
                   norm_row("draft_hidden_norm", "layers.{layer}.hnorm", "blk.{layer}.nextn.hnorm",
                            "hidden_size", norms),
                   norm_row("draft_norm", "layers.{layer}.shared_head.norm",
                            "blk.{layer}.nextn.shared_head_norm", "hidden_size", norms),
                   {.role = "draft_embed_tokens",
                    .hub = "layers.{layer}.embed_tokens",
                    .gguf = "blk.{layer}.nextn.embed_tokens",
                    .shape = "vocab_size, hidden_size",
                    .is_optional = true},
                   {.role = "draft_lm_head",
                    .hub = "layers.{layer}.shared_head.head",
                    .gguf = "blk.{layer}.nextn.shared_head_head",
                    .shape = "vocab_size, hidden_size",
                    .is_optional = true}};
  for (TensorRow& row : draft) {
    row.is_in_layer = [](const Hyperparameters& model, int layer) {
      return layer >= model.layer_count();
    };
  }
  insert_after(rows, "mlp_norm", draft);
}

bool has_no_window(const Hyperparameters& model, int /*layer*/) {
  return !model[keys::kWindow.key].is_set();
}

bool is_before_windows(const Hyperparameters& model, int layer) {
  return !model.flag(keys::kUsesWindow.key) || has_no_window(model, layer) ||
         layer < model.or_default(keys::kFirstWindowedLayer.key).integer(0, INT32_MAX).value_or(0);
}

bool is_rotated_layer(const Hyperparameters& model, int layer) {
  const std::vector<formats::Settings> listed = model[kRotatedLayers.key].items();
  return layer < std::ssize(listed) ? listed[layer].integer(0, 1) == 1
                                    : (layer + 1) % model.size(kUnrotatedPeriod.key) != 0;
}

void read_rotated_layers(gguf::ConfigMaker& config) {
  constexpr std::string_view kKey = "attention.rope_pattern";
  if (config.file().has(kKey))
    config[kRotatedLayers.key] = config.file().by_layer(kKey, config.layer_count());
}

void require_every_fourth_layer_unrotated(gguf::KeyWriter& file) {
  for (int layer = 0; layer < file.model().layer_count(); ++layer) {
    if (is_rotated_layer(file.model(), layer) == (layer % 4 != 3)) continue;
    file.refuse(fmt::format("no_rope_layers is irregular at layer {}", layer),
                "has no rope in every fourth layer");
  }
}

}  // namespace loadstone::models
