#include "models/gguf/fused_modules.h"

#include <algorithm>

namespace loadstone::models::gguf {

const FusedModule* fused_module_with(std::string_view role) {
  static const std::vector<FusedModule> all{
      {"blk.{layer}.ffn_gate_up_exps", {"expert_gate_proj", "expert_up_proj"}},
      {"blk.{layer}.attn_qkv", {"q_proj", "k_proj", "v_proj"}},
      {"blk.{layer}.attn_qkv_gate", {"mixer_qkv_proj", "mixer_z_proj"}},
      {"blk.{layer}.ssm_beta_alpha", {"mixer_b_proj", "mixer_a_proj"}}};
  const auto found = std::ranges::find_if(
      all, [&](const FusedModule& each) { return std::ranges::count(each.roles, role) != 0; });
  return found == all.end() ? nullptr : &*found;
}

}  // namespace loadstone::models::gguf
