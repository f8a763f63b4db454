#include "models/blocks/qwen.h"
#include "models/hyperparameters.h"

namespace loadstone::models {

Family qwen2_moe_family() {
  using namespace keys;
  constexpr KeyRow kQkvBias = flag_key("qkv_bias", "true");
  return {.name = "qwen2_moe",
          .title = "Qwen2-MoE",
          .kind = FamilyKind::Experts,
          .model_types = {"qwen2_moe"},
          .usual_class = "Qwen2MoeForCausalLM",
          .keys = with_keys(
              decoder_keys({.vocab_size = "151936",
                            .layers = "24",
                            .positions = "32768",
                            .hidden_size = "2048",
                            .mlp_size = "5632",
                            .heads = "16",
                            .key_heads = "16"},
                           {kFillingHeadDim, kQkvBias, kSharedExpertSize.with_default("5632"),
                            kUsesWindow, kWindow, kFirstWindowedLayer, kLayerTypes}),
              qwen_expert_keys("60", "4", "1408", "false")),
          .tensors = with_qwen_experts(llama_rows({.qkv_bias = kQkvBias.key}), true),
          .stacks = expert_stacks(),
          .layer_types = {.is_full =
                              [](const Hyperparameters& model, int layer) {
                                return !model.flag(kUsesWindow.key) || layer % 2 == 1 ||
                                       layer >= model.size(kFirstWindowedLayer.key);
                              }},
          .mlx_lm = {.head = MlxLmHead::NeverTied,
                     .assumed_sizes = {kHeadsFillHiddenSize, {"decoder_sparse_step", "1"}}},
          .llama_cpp = {
              .name = "qwen2moe", .output = OutputTensor::Required, .write = require_experts}};
}

}  // namespace loadstone::models
