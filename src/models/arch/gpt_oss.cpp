#include "models/blocks/experts.h"

namespace loadstone::models {

Family gpt_oss_family() {
  using namespace keys;
  TensorRows rows = llama_rows({.qkv_bias = kAttentionBias.key, .output_bias = kAttentionBias.key});
  insert_after(rows, "o_proj",
               {parameter_row("attention_sinks", "layers.{layer}.self_attn.sinks",
                              "blk.{layer}.attn_sinks.weight", kHeads.key, {0, kHeads.key})});
  row_of(rows, "mlp_norm").gguf = "blk.{layer}.post_attention_norm";
  replace_mlp(rows, routed_experts("layers.{layer}.mlp.router", kUsualExperts, kAlwaysBiased));
  std::vector<StackRow> stacks = expert_stacks();
  for (StackRow& stack : stacks) {
    stack.alternates = stack.is_transposed = stack.is_transposed_for_peft = stack.is_on_hub = true;
  }
  stacks[0].bias = "layers.{layer}.mlp.experts.gate_up_proj_bias";
  stacks[1].bias = "layers.{layer}.mlp.experts.down_proj_bias";
  return {
      .name = "gpt_oss",
      .title = "gpt-oss",
      .kind = FamilyKind::Experts,
      .model_types = {"gpt_oss"},
      .usual_class = "GptOssForCausalLM",
      .keys = with_keys(
          decoder_keys(
              {.vocab_size = "201088",
               .layers = "36",
               .positions = "131072",
               .hidden_size = "2880",
               .mlp_size = "2880",
               .heads = "64",
               .key_heads = "8",
               .head_dim = "64",
               .eps = "1e-5",
               .theta = "1.5e5"},
              {fixed_key(kAttentionBias.key, KeyType::Flag, "true"),
               fixed_key("swiglu_alpha", KeyType::Number, "1.702"),
               fixed_key("swiglu_limit", KeyType::Number, "7.0"),
               kRopeParameters.with_default(
                   R"({"rope_type": "yarn", "factor": 32.0, "truncate": false, "original_max_position_embeddings": 4096})"),
               kWindow.with_default("128"), kLayerTypes}),
          local_expert_keys("128", "4")),
      .tensors = rows,
      .stacks = stacks,
      .layer_types = {.period = "2"},
      .mlx_lm = {.experts = "layers.{layer}.mlp.experts",
                 .head = MlxLmHead::NeverTied,
                 .eight_bit_roles = {"router"}},
      .llama_cpp = {.name = "gpt-oss",
                    .output = OutputTensor::Required,
                    .approximates_yarn = true,
                    .period = 2,
                    .needs_window = true}};
}

}  // namespace loadstone::models
