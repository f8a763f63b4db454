#include "models/common_blocks.h"
#include "models/common_keys.h"

namespace loadstone::models {

Family qwen2_family() {
  using namespace keys;
  return {.name = "qwen2",
          .title = "Qwen2",
          .model_types = {"qwen2"},
          .usual_class = "Qwen2ForCausalLM",
          .class_prefixes = {"Qwen2For", "Qwen2Model"},
          .keys = {kVocabSize.with_default("151936"), kLayers.with_default("32"),
                   kPositions.with_default("32768"), kHiddenSize.with_default("4096"),
                   kMlpSize.with_default("22016"), kHeads.with_default("32"),
                   kKeyHeads.with_default("32"), kHeadDim, kRmsNormEps, kActivation, kTied,
                   kRopeTheta, kUsesWindow, kWindow, kFirstWindowedLayer, kLayerTypes},
          .tensors = llama_rows({.qkv_bias = kAlwaysBiased}),
          .llama_cpp = {.name = "qwen2",
                        .translation = Translation::Always,
                        .heads_fill_hidden_size = true,
                        .layers_of_70b = 80}};
}

}  // namespace loadstone::models
