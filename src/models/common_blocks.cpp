#include "models/common_blocks.h"

#include <algorithm>

namespace loadstone::models {

TensorRows llama_rows(const LlamaVariant& variant) {
  const auto norm = [&](std::string_view role, std::string_view hub, std::string_view gguf,
                        std::string_view size = "hidden_size") {
    return TensorRow{role, hub, gguf, size, {}, variant.norms, Cut::None, WeightClass::Norm};
  };
  // Without sandwich norms this name means the MLP's input, and with them the attention's output.
  constexpr std::string_view kPostAttention = "layers.{layer}.post_attention_layernorm";

  TensorRows rows{
      {.role = kEmbeddingRole,
       .hub = "embed_tokens",
       .gguf = "token_embd",
       .shape = "vocab_size, hidden_size",
       .cut = Cut::Rows,
       .kind = WeightClass::Embedding},
      norm("attention_norm", "layers.{layer}.input_layernorm", "blk.{layer}.attn_norm"),
      {.role = "q_proj",
       .hub = "layers.{layer}.self_attn.q_proj",
       .gguf = "blk.{layer}.attn_q",
       .shape = "num_attention_heads * head_dim, hidden_size",
       .bias = variant.qkv_bias,
       .transform = variant.queries_and_keys,
       .cut = Cut::QueryHeadRows},
      {.role = "k_proj",
       .hub = "layers.{layer}.self_attn.k_proj",
       .gguf = "blk.{layer}.attn_k",
       .shape = "num_key_value_heads * head_dim, hidden_size",
       .bias = variant.qkv_bias,
       .transform = variant.queries_and_keys,
       .cut = Cut::KeyHeadRows,
       .kind = WeightClass::Keys},
      {.role = "v_proj",
       .hub = "layers.{layer}.self_attn.v_proj",
       .gguf = "blk.{layer}.attn_v",
       .shape = "num_key_value_heads * head_dim, hidden_size",
       .bias = variant.qkv_bias,
       .cut = Cut::KeyHeadRows,
       .kind = WeightClass::Values},
      norm("q_norm", "layers.{layer}.self_attn.q_norm", "blk.{layer}.attn_q_norm", "head_dim"),
      norm("k_norm", "layers.{layer}.self_attn.k_norm", "blk.{layer}.attn_k_norm", "head_dim"),
      {.role = "o_proj",
       .hub = "layers.{layer}.self_attn.o_proj",
       .gguf = "blk.{layer}.attn_output",
       .shape = "hidden_size, num_attention_heads * head_dim",
       .bias = variant.output_bias,
       .cut = Cut::QueryHeadColumns,
       .kind = WeightClass::AttentionOutput},
      norm("mlp_norm",
           variant.sandwich_norms ? "layers.{layer}.pre_feedforward_layernorm" : kPostAttention,
           "blk.{layer}.ffn_norm"),
      {.role = "gate_proj",
       .hub = "layers.{layer}.mlp.gate_proj",
       .gguf = "blk.{layer}.ffn_gate",
       .shape = "intermediate_size, hidden_size",
       .bias = variant.mlp_bias,
       .cut = Cut::Rows},
      {.role = "up_proj",
       .hub = "layers.{layer}.mlp.up_proj",
       .gguf = "blk.{layer}.ffn_up",
       .shape = "intermediate_size, hidden_size",
       .bias = variant.mlp_bias,
       .cut = Cut::Rows},
      {.role = "down_proj",
       .hub = "layers.{layer}.mlp.down_proj",
       .gguf = "blk.{layer}.ffn_down",
       .shape = "hidden_size, intermediate_size",
       .bias = variant.mlp_bias,
       .cut = Cut::Columns,
       .kind = WeightClass::Down},
      norm("attention_output_norm", kPostAttention, "blk.{layer}.post_attention_norm"),
      norm("mlp_output_norm", "layers.{layer}.post_feedforward_layernorm",
           "blk.{layer}.post_ffw_norm"),
      norm(kFinalNormRole, "norm", "output_norm"),
      {.role = kHeadRole,
       .hub = "lm_head",
       .gguf = "output",
       .shape = "vocab_size, hidden_size",
       .cut = Cut::Rows,
       .kind = WeightClass::Head,
       .is_head = true}};
  std::erase_if(rows, [&](const TensorRow& row) {
    return (!variant.qk_norm && (row.role == "q_norm" || row.role == "k_norm")) ||
           (!variant.sandwich_norms && row.role.ends_with("_output_norm"));
  });
  return rows;
}

TensorRows with_routed_experts(TensorRows decoder, decltype(TensorRow::is_in_layer) has_experts,
                               decltype(TensorRow::is_in_layer) has_mlp) {
  const auto mlp = std::ranges::find(decoder, "gate_proj", &TensorRow::role);
  const auto after_mlp = std::ranges::find(decoder, "down_proj", &TensorRow::role) + 1;
  std::for_each(mlp, after_mlp, [&](TensorRow& row) { row.is_in_layer = has_mlp; });
  decoder.insert(after_mlp, {{.role = "router",
                              .hub = "layers.{layer}.mlp.gate",
                              .gguf = "blk.{layer}.ffn_gate_inp",
                              .shape = "num_experts, hidden_size",
                              .kind = WeightClass::Router,
                              .is_in_layer = has_experts},
                             {.role = "expert_gate_proj",
                              .hub = "layers.{layer}.mlp.experts.{expert}.gate_proj",
                              .gguf = "blk.{layer}.ffn_gate_exps",
                              .shape = "moe_intermediate_size, hidden_size",
                              .cut = Cut::Rows,
                              .is_in_layer = has_experts},
                             {.role = "expert_up_proj",
                              .hub = "layers.{layer}.mlp.experts.{expert}.up_proj",
                              .gguf = "blk.{layer}.ffn_up_exps",
                              .shape = "moe_intermediate_size, hidden_size",
                              .cut = Cut::Rows,
                              .is_in_layer = has_experts},
                             {.role = "expert_down_proj",
                              .hub = "layers.{layer}.mlp.experts.{expert}.down_proj",
                              .gguf = "blk.{layer}.ffn_down_exps",
                              .shape = "hidden_size, moe_intermediate_size",
                              .cut = Cut::Columns,
                              .kind = WeightClass::Down,
                              .is_in_layer = has_experts}});
  return decoder;
}

}  // namespace loadstone::models
