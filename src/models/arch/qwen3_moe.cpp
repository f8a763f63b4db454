#include "models/blocks/qwen.h"

namespace loadstone::models {

Family qwen3_moe_family() {
  using namespace keys;
  return {.name = "qwen3_moe",
          .title = "Qwen3-MoE",
          .kind = FamilyKind::Experts,
          .model_types = {"qwen3_moe"},
          .usual_class = "Qwen3MoeForCausalLM",
          .keys = with_keys(decoder_keys({.vocab_size = "151936",
                                          .layers = "24",
                                          .positions = "32768",
                                          .hidden_size = "2048",
                                          .mlp_size = "6144",
                                          .heads = "32",
                                          .key_heads = "4"},
                                         {kNoAttentionBias, kUsesWindow, kWindow}),
                            qwen_expert_keys("128", "8", "768", "true")),
          .tensors = with_qwen_experts(llama_rows({.qkv_bias = kAttentionBias.key,
                                                   .output_bias = kAttentionBias.key,
                                                   .qk_norm = true}),
                                       false),
          .stacks = expert_stacks(),
          .layer_types = {.is_full = is_before_windows},
          .fits_config = true,
          .mlx_lm = {.eight_bit_roles = {"router"}},
          .llama_cpp = {.name = "qwen3moe", .write = require_experts}};
}

}  // namespace loadstone::models
