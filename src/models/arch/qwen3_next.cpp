#include "models/blocks/qwen.h"

namespace loadstone::models {

Family qwen3_next_family() {
  using namespace keys;
  // On the Hub each key head has its queries, its keys, and the values and gates of its value
  // heads.
  const TensorRows inputs{
      {.role = "mixer_qkvz_proj",
       .hub = "layers.{layer}.linear_attn.in_proj_qkvz",
       .gguf = "blk.{layer}.attn_qkv",
       .shape = "linear_qkv_size + linear_value_size, hidden_size",
       .transforms = {{.kind = Transform::Kind::Regroup,
                       .sizes = "linear_key_head_dim, linear_key_head_dim, linear_value_size / "
                                "linear_num_key_heads, linear_value_size / linear_num_key_heads",
                       .groups = kLinearKeyHeads}},
       .cut = {0, kLinearKeyHeads},
       .kind = WeightClass::Values,
       .split = Split{.first_rows = "linear_qkv_size",
                      .second_gguf = "blk.{layer}.attn_gate",
                      .unsplit_gguf = "blk.{layer}.ssm_in"}},
      {.role = "mixer_ba_proj",
       .hub = "layers.{layer}.linear_attn.in_proj_ba",
       .gguf = "blk.{layer}.ssm_ba",
       .shape = "2 * linear_num_value_heads, hidden_size",
       .cut = {0, kLinearKeyHeads}}};
  const ByValueHead in_the_same_order = [](std::string_view, std::string_view, std::size_t) {
    return Transforms();
  };
  const KeyRows own_keys = with_keys(qwen_expert_keys("512", "10", "512", "true"),
                                     {fixed_key(kNormalizesChosen.key, KeyType::Flag, "true"),
                                      kSharedExpertSize.with_default("512")});
  return {.name = "qwen3_next",
          .title = "Qwen3-Next",
          .kind = FamilyKind::Hybrid,
          .model_types = {"qwen3_next"},
          .usual_class = "Qwen3NextForCausalLM",
          .keys = with_keys(decoder_keys({.vocab_size = "151936",
                                          .layers = "48",
                                          .positions = "32768",
                                          .hidden_size = "2048",
                                          .mlp_size = "5632",
                                          .heads = "16",
                                          .key_heads = "2"},
                                         delta_net_keys()),
                            own_keys),
          .tensors = with_qwen_experts(delta_net_decoder_rows(inputs, in_the_same_order), true),
          .stacks = expert_stacks(),
          .layer_types = kDeltaNetLayers,
          .extras = {{{"mtp.*"}, "its draft layers"}},
          .mlx_lm = {.shifts_norms = true, .eight_bit_roles = {"router", "shared_expert_gate"}},
          .llama_cpp = {.name = "qwen3next", .period = 4, .write = require_experts}};
}

}  // namespace loadstone::models
