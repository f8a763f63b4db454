#include "models/blocks/qwen.h"

namespace loadstone::models {

Family qwen3_5_moe_family() {
  using namespace keys;
  Family family = qwen3_5_family();
  family.name = "qwen3_5_moe";
  family.title = "Qwen3.5-MoE";
  family.model_types = {"qwen3_5_moe", "qwen3_5_moe_text"};
  family.usual_class = "Qwen3_5MoeForCausalLM";
  family.keys = with_keys(
      with_keys(family.keys, qwen_expert_keys("256", "8", "512", "true")),
      {kLayers.with_default("40"), kHiddenSize.with_default("2048"), kKeyHeads.with_default("2"),
       kMlpSize.with_default("null")
           .with(&KeyRow::type, KeyType::Count)
           .with(&KeyRow::formula, "0"),
       fixed_key(kNormalizesChosen.key, KeyType::Flag, "true"),
       kSharedExpertSize.with_default("512")});
  family.tensors = with_qwen_experts(family.tensors, true);
  family.stacks = expert_stacks();
  family.llama_cpp.name = "qwen35moe";
  family.llama_cpp.write = require_experts;
  family.mlx_lm.eight_bit_roles = {"router", "shared_expert_gate"};
  return family;
}

}  // namespace loadstone::models
