#include "models/common_blocks.h"
#include "models/common_keys.h"

namespace loadstone::models {

Family qwen3_family() {
  using namespace keys;
  return {.name = "qwen3",
          .title = "Qwen3",
          .model_types = {"qwen3"},
          .usual_class = "Qwen3ForCausalLM",
          .class_prefixes = {"Qwen3For", "Qwen3Model"},
          .keys = {kVocabSize.with_default("151936"), kLayers.with_default("32"),
                   kPositions.with_default("32768"), kHiddenSize.with_default("4096"),
                   kMlpSize.with_default("22016"), kHeads.with_default("32"),
                   kKeyHeads.with_default("32"), kHeadDim.with_default("128"), kRmsNormEps,
                   kActivation, kTied, kAttentionBias, kRopeTheta, kUsesWindow, kWindow,
                   kFirstWindowedLayer, kLayerTypes},
          .tensors = llama_rows(
              {.qkv_bias = kAttentionBias.key, .output_bias = kAttentionBias.key, .qk_norm = true}),
          .llama_cpp = {.name = "qwen3", .translation = Translation::Always}};
}

}  // namespace loadstone::models
