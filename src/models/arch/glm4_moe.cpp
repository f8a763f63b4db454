#include "models/blocks/deepseek.h"

namespace loadstone::models {

Family glm4_moe_family() {
  using namespace keys;
  constexpr KeyRow kNormsHeads = flag_key("use_qk_norm", "false");
  TensorRows rows = with_deepseek_experts(
      llama_rows({.qkv_bias = kAttentionBias.key, .qk_norm = true}), Routing::Sigmoid);
  row_of(rows, "q_norm").needs = row_of(rows, "k_norm").needs = kNormsHeads.key;
  row_of(rows, "mlp_norm").gguf = "blk.{layer}.post_attention_norm";
  add_draft_rows(rows);
  return {.name = "glm4_moe",
          .title = "GLM-4.5",
          .kind = FamilyKind::Experts,
          .model_types = {"glm4_moe"},
          .usual_class = "Glm4MoeForCausalLM",
          .keys = with_keys(decoder_keys({.vocab_size = "151552",
                                          .layers = "46",
                                          .positions = "131072",
                                          .hidden_size = "4096",
                                          .mlp_size = "10944",
                                          .heads = "96",
                                          .key_heads = "8",
                                          .eps = "1e-5"},
                                         {without_rope(kHeadDim), kRotaryShare.with_default("0.5"),
                                          kRotaryDim, kAttentionBias, kNormsHeads, kDraftLayers}),
                            deepseek_expert_keys({.experts = "128",
                                                  .used = "8",
                                                  .size = "1408",
                                                  .shared = "1",
                                                  .dense_layers = "1",
                                                  .scale = "1.0",
                                                  .groups = "1",
                                                  .groups_used = "1"},
                                                 Routing::Sigmoid)),
          .tensors = rows,
          .stacks = expert_stacks(),
          .mlx_lm = {.head = MlxLmHead::NeverTied, .unquantized_roles = {"router"}},
          .llama_cpp = {.name = "glm4moe",
                        .unadapted_roles = {"o_proj", "down_proj", "shared_down_proj"},
                        .has_draft_layers = true,
                        .write = write_expert_groups,
                        .read = read_expert_groups}};
}

}  // namespace loadstone::models
