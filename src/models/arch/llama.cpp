#include "models/common_blocks.h"
#include "models/common_keys.h"
#include "models/transforms.h"

namespace loadstone::models {

Family llama_family() {
  using namespace keys;
  return {.name = "llama",
          .title = "Llama",
          .model_types = {"llama"},
          .usual_class = "LlamaForCausalLM",
          .class_prefixes = {"LlamaFor", "LLaMAFor", "LlamaModel"},
          .keys = {kVocabSize.with_default("32000"),
                   kLayers.with_default("32"),
                   kPositions.with_default("2048"),
                   kHiddenSize.with_default("4096"),
                   kMlpSize.with_default("11008"),
                   kHeads.with_default("32"),
                   kKeyHeads,
                   kHeadDim,
                   kRmsNormEps,
                   kActivation,
                   kTied,
                   kAttentionBias,
                   {.key = "mlp_bias", .type = KeyType::Flag, .fallback = "false"},
                   kRopeTheta},
          .tensors = llama_rows({.qkv_bias = kAttentionBias.key,
                                 .output_bias = kAttentionBias.key,
                                 .mlp_bias = "mlp_bias",
                                 .queries_and_keys = &kInterleaveHeadHalves}),
          .llama_cpp = {.name = "llama",
                        .translation = Translation::Always,
                        .has_rope_divisors = true,
                        .has_any_bias = true,
                        .layers_of_70b = 80,
                        .only_grouped_queries_are_70b = true}};
}

}  // namespace loadstone::models
