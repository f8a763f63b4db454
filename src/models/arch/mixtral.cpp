#include "models/blocks/experts.h"
#include "models/gguf/model_keys.h"

namespace loadstone::models {

Family mixtral_family() {
  using namespace keys;
  TensorRows experts = routed_experts("layers.{layer}.block_sparse_moe.gate",
                                      {"layers.{layer}.block_sparse_moe.experts.{expert}.w1",
                                       "layers.{layer}.block_sparse_moe.experts.{expert}.w3",
                                       "layers.{layer}.block_sparse_moe.experts.{expert}.w2"});
  row_of(experts, "router").in_memory = "layers.{layer}.mlp.gate";
  TensorRows rows = mistral_family().tensors;
  replace_mlp(rows, experts);
  return {.name = "mixtral",
          .title = "Mixtral",
          .kind = FamilyKind::Experts,
          .model_types = {"mixtral"},
          .usual_class = "MixtralForCausalLM",
          .keys = with_keys(decoder_keys({.vocab_size = "32000",
                                          .layers = "32",
                                          .positions = "131072",
                                          .hidden_size = "4096",
                                          .mlp_size = "14336",
                                          .heads = "32",
                                          .key_heads = "8",
                                          .eps = "1e-5",
                                          .theta = "1e6"},
                                         {kWindow.with_default("null")}),
                            local_expert_keys("8", "2")),
          .tensors = rows,
          .stacks = expert_stacks(),
          .layer_types = {.is_full = has_no_window},
          .fits_config = true,
          .mlx_lm = {.experts = "layers.{layer}.block_sparse_moe.switch_mlp",
                     .assumed_sizes = {kHeadsFillHiddenSize}},
          .llama_cpp = {
              .name = "llama",
              .describes = [](const gguf::ModelKeys& file) { return file.has(kExperts.gguf); },
              .rope_tensors = RopeTensors::Llama3,
              .ignores_windows = true}};
}

}  // namespace loadstone::models
