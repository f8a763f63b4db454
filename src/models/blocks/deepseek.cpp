#include "models/blocks/deepseek.h"

#include "core/messages.h"
#include "models/gguf/config_maker.h"
#include "models/gguf/key_writer.h"
#include "models/rope.h"

namespace loadstone::models {
namespace {

constexpr KeyRow kLeadingDenseLayers{.key = "first_k_dense_replace",
                                     .type = KeyType::Count,
                                     .gguf = "leading_dense_block_count",
                                     .gguf_fallback = "0"};
constexpr KeyRow kGroups{.key = "n_group", .formula = "1"};
constexpr KeyRow kGroupsUsed{.key = "topk_group", .formula = "n_group"};
constexpr std::string_view kGroupsInGguf = "expert_group_count";
constexpr std::string_view kGroupsUsedInGguf = "expert_group_used_count";

constexpr KeyRow kQueryRank{.key = "q_lora_rank",
                            .type = KeyType::Count,
                            .fallback = "1536",
                            .formula = "0",
                            .gguf = "attention.q_lora_rank"};
constexpr KeyRow kRopeHeadDim = size_key("qk_rope_head_dim", "64", "rope.dimension_count");
constexpr KeyRow kPlainHeadDim = size_key("qk_nope_head_dim", "128");
constexpr KeyRow kValueHeadDim = size_key("v_head_dim", "128", "attention.value_length_mla");
constexpr KeyRow kQueryHeadDim =
    derived_key("qk_head_dim", "qk_nope_head_dim + qk_rope_head_dim", "attention.key_length_mla");

bool follows_dense_layers(const Hyperparameters& model, int layer) {
  return layer >= model.size(kLeadingDenseLayers.key);
}

}  // namespace

KeyRows deepseek_expert_keys(const DeepSeekExpertDefaults& defaults, Routing routing) {
  using namespace keys;
  const bool is_sigmoid = routing == Routing::Sigmoid;
  return {
      kExperts.spelled("n_routed_experts").with_default(defaults.experts),
      kExpertsUsed.with_default(defaults.used),
      kExpertSize.with_default(defaults.size),
      size_key("n_shared_experts", defaults.shared, "expert_shared_count"),
      derived_key("shared_expert_intermediate_size", "n_shared_experts * moe_intermediate_size"),
      kLeadingDenseLayers.with_default(defaults.dense_layers),
      fixed_key("moe_layer_freq", KeyType::Size, "1"),
      {.key = "routed_scaling_factor",
       .type = KeyType::Number,
       .fallback = defaults.scale,
       .gguf = "expert_weights_scale",
       .gguf_fallback = "1.0"},
      {.key = "norm_topk_prob",
       .type = KeyType::Flag,
       .fallback = is_sigmoid ? "true" : "false",
       .gguf = "expert_weights_norm",
       .gguf_fallback = "false",
       // With softmax, transformers passes over this key and DeepSeek's own code does not.
       .in_llama_cpp = is_sigmoid ? "" : "false"},
      fixed_key("scoring_func", KeyType::Text, is_sigmoid ? R"("sigmoid")" : R"("softmax")"),
      gguf_size("expert_gating_func", is_sigmoid ? "2" : "1"),
      kGroups.with_default(defaults.groups),
      kGroupsUsed.with_default(defaults.groups_used)};
}

TensorRows with_deepseek_experts(TensorRows decoder, Routing routing) {
  TensorRows experts =
      with_shared_expert(routed_experts(), {"layers.{layer}.mlp.shared_experts.gate_proj",
                                            "layers.{layer}.mlp.shared_experts.up_proj",
                                            "layers.{layer}.mlp.shared_experts.down_proj"});
  if (routing == Routing::Sigmoid) {
    insert_after(
        experts, "router",
        {parameter_row("router_choice_bias", "layers.{layer}.mlp.gate.e_score_correction_bias",
                       "blk.{layer}.exp_probs_b.bias", "num_experts")});
  }
  replace_some_mlps<follows_dense_layers>(decoder, std::move(experts));
  return decoder;
}

bool chooses_groups(const Hyperparameters& model) {
  return model.size(kGroupsUsed.key) < model.size(kGroups.key);
}

void write_expert_groups(gguf::KeyWriter& file) {
  const Hyperparameters& model = file.model();
  if (!chooses_groups(model)) return;
  const std::int64_t groups = model.size(kGroups.key);
  if (model.expert_count() % groups != 0 || model.expert_count() == groups) {
    file.refuse(fmt::format("n_group is {}", groups), "needs equal groups of two experts or more");
  }
  file.set_size(kGroupsInGguf, groups);
  file.set_size(kGroupsUsedInGguf, model.size(kGroupsUsed.key));
}

void read_expert_groups(gguf::ConfigMaker& config) {
  const std::int64_t groups = config.file().size(kGroupsInGguf, 1);
  config[kGroups.key] = groups;
  config[kGroupsUsed.key] = config.file().size(kGroupsUsedInGguf, groups);
}

TensorRows latent_attention_rows() {
  const Cut by_head{0, keys::kHeads.key};
  TensorRows attention{
      {.role = "q_proj",
       .hub = "layers.{layer}.self_attn.q_proj",
       .gguf = "blk.{layer}.attn_q",
       .shape = "num_attention_heads * qk_head_dim, hidden_size",
       .cut = by_head,
       .kind = WeightClass::Queries,
       .is_in_layer = [](const Hyperparameters& model,
                         int /*layer*/) { return model.size(kQueryRank.key) == 0; }},
      {.role = "q_a_proj",
       .hub = "layers.{layer}.self_attn.q_a_proj",
       .gguf = "blk.{layer}.attn_q_a",
       .shape = "q_lora_rank, hidden_size",
       .bias = keys::kAttentionBias.key,
       .needs = kQueryRank.key},
      norm_row("q_a_norm", "layers.{layer}.self_attn.q_a_layernorm", "blk.{layer}.attn_q_a_norm",
               kQueryRank.key),
      {.role = "q_b_proj",
       .hub = "layers.{layer}.self_attn.q_b_proj",
       .gguf = "blk.{layer}.attn_q_b",
       .shape = "num_attention_heads * qk_head_dim, q_lora_rank",
       .cut = by_head,
       .needs = kQueryRank.key},
      {.role = "kv_a_proj",
       .hub = "layers.{layer}.self_attn.kv_a_proj_with_mqa",
       .gguf = "blk.{layer}.attn_kv_a_mqa",
       .shape = "kv_lora_rank + qk_rope_head_dim, hidden_size",
       .bias = keys::kAttentionBias.key},
      norm_row("kv_a_norm", "layers.{layer}.self_attn.kv_a_layernorm", "blk.{layer}.attn_kv_a_norm",
               "kv_lora_rank"),
      // llama.cpp multiplies the queries by the keys' half, so it wants that transposed.
      {.role = "kv_b_proj",
       .hub = "layers.{layer}.self_attn.kv_b_proj",
       .gguf = "blk.{layer}.attn_k_b",
       .shape = "num_attention_heads * qk_nope_head_dim + num_attention_heads * v_head_dim, "
                "kv_lora_rank",
       .transforms = {{.kind = Transform::Kind::Regroup,
                       .sizes = "qk_nope_head_dim, v_head_dim",
                       .groups = keys::kHeads.key}},
       .cut = by_head,
       .split = Split{
           .first_rows = "num_attention_heads * qk_nope_head_dim",
           .second_gguf = "blk.{layer}.attn_v_b",
           .unsplit_gguf = "blk.{layer}.attn_kv_b",
           .first = {reshape_to("num_attention_heads, qk_nope_head_dim, kv_lora_rank"), kTranspose},
           .second = {reshape_to("num_attention_heads, v_head_dim, kv_lora_rank")}}}};
  row_of(attention, "q_a_norm").needs = kQueryRank.key;
  TensorRows rows = llama_rows({.output_bias = keys::kAttentionBias.key});
  replace_roles(rows, {"q_proj", "k_proj", "v_proj"}, attention);
  row_of(rows, "o_proj").shape = "hidden_size, num_attention_heads * v_head_dim";
  return rows;
}

/// To llama.cpp the compressed keys and values are one head, which all the queries share.
KeyRows latent_attention_keys() {
  using namespace keys;
  return {kNoAttentionBias,
          kQueryRank,
          size_key("kv_lora_rank", "512", "attention.kv_lora_rank"),
          kRopeHeadDim,
          kPlainHeadDim,
          kValueHeadDim,
          kQueryHeadDim,
          derived_key(kHeadDim.key, kRopeHeadDim.key),
          kKeyHeads.in_gguf({}).fixed_in_llama_cpp(kHeads.key),
          gguf_size(kKeyHeads.gguf, "1"),
          gguf_size(kHeadDim.gguf, "kv_lora_rank + qk_rope_head_dim"),
          gguf_size(kHeadDim.gguf_repeats[0], "kv_lora_rank"),
          fixed_key("rope_interleave", KeyType::Flag, "true")};
}

std::vector<std::string_view> latent_attention_unadapted_roles() {
  return {"q_proj", "q_a_proj", "q_b_proj", "kv_a_proj", kHeadRole};
}

void write_latent_attention(gguf::KeyWriter& file) {
  const Hyperparameters& model = file.model();
  const int layers = model.layer_count();
  if ((layers == 26 || layers == 27) && model.size(kQueryRank.key) != 0) {
    file.refuse("q_lora_rank is set", fmt::format("has none in a model of {} layers", layers));
  }
  const Rope rope = rope_of(model, true);
  if (rope.type == "linear" || rope.attention_factor != 1) {
    file.refuse("the rope is scaled otherwise than by yarn with mscale equal to mscale_all_dim",
                "would scale the rest of each head too");
  }
}

void read_latent_attention(gguf::ConfigMaker& config) {
  using namespace keys;
  const gguf::ModelKeys& file = config.file();
  if (file.number(kQueryRank.gguf).value_or(0) == 0) config[kQueryRank.key] = nullptr;
  // An older file has the heads as transformers has them, under the usual keys.
  const bool is_older = !file.has(kQueryHeadDim.gguf);
  if (is_older) {
    config[kValueHeadDim.key] = file.size(kHeadDim.gguf_repeats[0]);
    file.pass_over(kKeyHeads.gguf);
  }
  config[kPlainHeadDim.key] =
      file.size(is_older ? kHeadDim.gguf : kQueryHeadDim.gguf) - file.size(kRopeHeadDim.gguf);
  config[kRopeHeadDim.key] = file.size(kRopeHeadDim.gguf);
}

}  // namespace loadstone::models
