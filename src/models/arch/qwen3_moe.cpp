#include <algorithm>

#include "models/common_blocks.h"
#include "models/common_keys.h"
#include "models/hyperparameters.h"

namespace loadstone::models {
namespace {

// llama.cpp has experts in every layer, and always makes the chosen experts' weights add up to 1.
constexpr KeyRow kSparseStep{.key = "decoder_sparse_step", .fallback = "1", .in_llama_cpp = "1"};
constexpr KeyRow kDenseLayers{
    .key = "mlp_only_layers", .type = KeyType::List, .fallback = "[]", .in_llama_cpp = "[]"};
constexpr KeyRow kNormalizesChosen{
    .key = "norm_topk_prob", .type = KeyType::Flag, .fallback = "false", .in_llama_cpp = "true"};

bool is_sparse_layer(const Hyperparameters& model, int layer) {
  const auto is_this = [&](const auto& item) { return item.integer(0, INT32_MAX) == layer; };
  return model.size(keys::kExperts.key) > 0 && (layer + 1) % model.size(kSparseStep.key) == 0 &&
         std::ranges::none_of(model[kDenseLayers.key].items(), is_this);
}

}  // namespace

Family qwen3_moe_family() {
  using namespace keys;
  return {
      .name = "qwen3_moe",
      .title = "Qwen3-MoE",
      .model_types = {"qwen3_moe"},
      .usual_class = "Qwen3MoeForCausalLM",
      .class_prefixes = {"Qwen3MoeFor", "Qwen3MoeModel"},
      .keys = {kVocabSize.with_default("151936"),
               kLayers.with_default("24"),
               kPositions.with_default("32768"),
               kHiddenSize.with_default("2048"),
               kMlpSize.with_default("6144"),
               kHeads.with_default("32"),
               kKeyHeads.with_default("4"),
               kHeadDim,
               kRmsNormEps,
               kActivation,
               kTied,
               kAttentionBias,
               kRopeTheta,
               kUsesWindow,
               kWindow,
               kExperts.with_default("128"),
               kExpertsUsed.with_default("8"),
               kExpertSize.with_default("768"),
               kSparseStep,
               kDenseLayers,
               kNormalizesChosen},
      .tensors = with_routed_experts(
          llama_rows(
              {.qkv_bias = kAttentionBias.key, .output_bias = kAttentionBias.key, .qk_norm = true}),
          is_sparse_layer,
          [](const Hyperparameters& model, int layer) { return !is_sparse_layer(model, layer); }),
      .llama_cpp = {.name = "qwen3moe"}};
}

}  // namespace loadstone::models
