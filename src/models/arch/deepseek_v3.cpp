#include "models/blocks/deepseek.h"
#include "models/gguf/model_keys.h"

namespace loadstone::models {

Family deepseek_v3_family() {
  using namespace keys;
  TensorRows rows = with_deepseek_experts(latent_attention_rows(), Routing::Sigmoid);
  add_draft_rows(rows);
  return {.name = "deepseek_v3",
          .title = "DeepSeek V3 and Kimi K2",
          .kind = FamilyKind::Experts,
          .model_types = {"kimi_k2", "deepseek_v3"},
          .usual_class = "DeepseekV3ForCausalLM",
          .keys = with_keys(with_keys(decoder_keys({.vocab_size = "129280",
                                                    .layers = "61",
                                                    .positions = "4096",
                                                    .hidden_size = "7168",
                                                    .mlp_size = "18432",
                                                    .heads = "128"},
                                                   {kDraftLayers}),
                                      latent_attention_keys()),
                            deepseek_expert_keys({.experts = "256",
                                                  .used = "8",
                                                  .size = "2048",
                                                  .shared = "1",
                                                  .dense_layers = "3",
                                                  .scale = "2.5",
                                                  .groups = "8",
                                                  .groups_used = "4"},
                                                 Routing::Sigmoid)),
          .tensors = rows,
          .stacks = expert_stacks(),
          .mlx_lm = {.split = {"kv_b_proj", "layers.{layer}.self_attn.embed_q",
                               "layers.{layer}.self_attn.unembed_out"},
                     .head = MlxLmHead::NeverTied,
                     .unquantized_roles = {"router"}},
          .llama_cpp = {.name = "deepseek2",
                        .describes =
                            [](const gguf::ModelKeys& file) {
                              return file.checkpoint().filter("*.exp_probs_b.bias").size() != 0;
                            },
                        .yarn_multiplier = YarnMultiplier::ScalesScores,
                        .approximates_yarn = true,
                        .unadapted_roles = latent_attention_unadapted_roles(),
                        .write =
                            [](gguf::KeyWriter& file) {
                              write_latent_attention(file);
                              write_expert_groups(file);
                            },
                        .read =
                            [](gguf::ConfigMaker& config) {
                              read_latent_attention(config);
                              read_expert_groups(config);
                            }}};
}

}  // namespace loadstone::models
