#include "models/blocks/experts.h"

namespace loadstone::models {
namespace {

TensorRow expert_input_row(WeightClass kind, std::string_view role, std::string_view hub,
                           std::string_view gguf, std::string_view shape,
                           std::string_view bias = {}) {
  return {role, hub, gguf, shape, bias, {}, {0}, kind};
}

}  // namespace

TensorRows routed_experts(std::string_view router, const MlpNames& experts, std::string_view bias) {
  constexpr std::string_view kInputShape = "moe_intermediate_size, hidden_size";
  return {{.role = "router",
           .hub = router,
           .gguf = "blk.{layer}.ffn_gate_inp",
           .shape = "num_experts, hidden_size",
           .bias = bias,
           .kind = WeightClass::Router},
          expert_input_row(WeightClass::Gate, "expert_gate_proj", experts.gate,
                           "blk.{layer}.ffn_gate_exps", kInputShape, bias),
          expert_input_row(WeightClass::Up, "expert_up_proj", experts.up, "blk.{layer}.ffn_up_exps",
                           kInputShape, bias),
          {.role = "expert_down_proj",
           .hub = experts.down,
           .gguf = "blk.{layer}.ffn_down_exps",
           .shape = "hidden_size, moe_intermediate_size",
           .bias = bias,
           .cut = {1},
           .kind = WeightClass::Down}};
}

TensorRows with_shared_expert(TensorRows experts, const MlpNames& names) {
  constexpr std::string_view kInputShape = "shared_expert_intermediate_size, hidden_size";
  insert_after(experts, "expert_down_proj",
               {expert_input_row(WeightClass::Gate, "shared_gate_proj", names.gate,
                                 "blk.{layer}.ffn_gate_shexp", kInputShape),
                expert_input_row(WeightClass::Up, "shared_up_proj", names.up,
                                 "blk.{layer}.ffn_up_shexp", kInputShape),
                {.role = "shared_down_proj",
                 .hub = names.down,
                 .gguf = "blk.{layer}.ffn_down_shexp",
                 .shape = "hidden_size, shared_expert_intermediate_size",
                 .cut = {1},
                 .kind = WeightClass::Down}});
  return experts;
}

void replace_mlp(TensorRows& rows, const TensorRows& experts) {
  replace_roles(rows, {"gate_proj", "up_proj", "down_proj"}, experts);
}

std::vector<StackRow> expert_stacks(std::string_view gate_and_up, std::string_view down,
                                    const StackRow& like) {
  std::vector<StackRow> stacks{like, like};
  stacks[0].name = gate_and_up;
  stacks[0].roles = {"expert_gate_proj", "expert_up_proj"};
  stacks[1].name = down;
  stacks[1].roles = {"expert_down_proj"};
  return stacks;
}

KeyRows local_expert_keys(std::string_view experts, std::string_view used) {
  using namespace keys;
  return {kExperts.spelled(kExperts.other_spelling)
              .with(&KeyRow::other_spelling, kExperts.key)
              .with_default(experts),
          kExpertsUsed.with_default(used),
          derived_key(kExpertSize.key, kMlpSize.key, kExpertSize.gguf)};
}

}  // namespace loadstone::models
