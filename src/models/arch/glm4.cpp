#include "models/blocks/decoder.h"

namespace loadstone::models {

/// Its rope pairs neighbouring values in transformers too, so no rows are reordered.
Family glm4_family() {
  using namespace keys;
  TensorRows rows = llama_rows({.qkv_bias = kAttentionBias.key, .sandwich_norms = true});
  replace_roles(rows, {"gate_proj", "up_proj"},
                {fused_gate_up_row("layers.{layer}.mlp.gate_up_proj")});
  rename_on_hub(rows, {{"mlp_norm", "layers.{layer}.post_attention_layernorm"},
                       {"attention_output_norm", "layers.{layer}.post_self_attn_layernorm"},
                       {"mlp_output_norm", "layers.{layer}.post_mlp_layernorm"}});
  return {.name = "glm4",
          .title = "GLM-4",
          .model_types = {"glm4"},
          .usual_class = "Glm4ForCausalLM",
          .keys = decoder_keys(
              {.vocab_size = "151552",
               .layers = "40",
               .positions = "131072",
               .hidden_size = "4096",
               .mlp_size = "13696",
               .heads = "32",
               .key_heads = "2",
               .eps = "1.5625e-7"},
              {without_rope(kHeadDim).with_default("128"), kRotaryShare.with_default("0.5"),
               kRotaryDim, kAttentionBias.with_default("true")}),
          .tensors = rows,
          .mlx_lm = {.head = MlxLmHead::NeverTied},
          .llama_cpp = {.name = "glm4", .unadapted_roles = {"o_proj", "down_proj"}}};
}

}  // namespace loadstone::models
