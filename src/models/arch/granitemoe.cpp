#include "models/blocks/experts.h"

namespace loadstone::models {

Family granitemoe_family() {
  Family family = granite_family();
  family.name = "granitemoe";
  family.title = "Granite MoE";
  family.kind = FamilyKind::Experts;
  family.model_types = {"granitemoe"};
  family.usual_class = "GraniteMoeForCausalLM";
  family.keys = with_keys(family.keys, local_expert_keys("8", "2"));
  TensorRows experts =
      routed_experts("layers.{layer}.block_sparse_moe.router.layer",
                     {"layers.{layer}.block_sparse_moe.experts.{expert}.gate_proj",
                      "layers.{layer}.block_sparse_moe.experts.{expert}.up_proj",
                      "layers.{layer}.block_sparse_moe.experts.{expert}.down_proj"});
  row_of(experts, "router").in_memory = "layers.{layer}.block_sparse_moe.router";
  replace_mlp(family.tensors, experts);
  family.stacks =
      expert_stacks("layers.{layer}.block_sparse_moe.input_linear.weight",
                    "layers.{layer}.block_sparse_moe.output_linear.weight",
                    {.name = {}, .roles = {}, .is_on_hub = true, .is_in_memory = false});
  for (const StackRow& stack : expert_stacks("layers.{layer}.block_sparse_moe.experts.gate_up_proj",
                                             "layers.{layer}.block_sparse_moe.experts.down_proj")) {
    family.stacks.push_back(stack);
  }
  family.llama_cpp.name = "granitemoe";
  family.mlx_lm = {.experts = "layers.{layer}.block_sparse_moe.switch_mlp",
                   .eight_bit_roles = {"router", "o_proj", "expert_down_proj", kHeadRole},
                   .assumed_sizes = {kHeadsFillHiddenSize}};
  return family;
}

}  // namespace loadstone::models
