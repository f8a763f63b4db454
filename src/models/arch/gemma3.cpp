#include "models/common_blocks.h"
#include "models/common_keys.h"
#include "models/transforms.h"

namespace loadstone::models {

Family gemma3_family() {
  using namespace keys;
  return {
      .name = "gemma3",
      .title = "Gemma 3",
      .model_types = {"gemma3", "gemma3_text"},
      .usual_class = "Gemma3ForCausalLM",
      .class_prefixes = {"Gemma3For", "Gemma3Model", "Gemma3TextModel"},
      .keys = {kVocabSize.with_default("262208"),
               kLayers.with_default("26"),
               kPositions.with_default("131072"),
               kHiddenSize.with_default("2304"),
               kMlpSize.with_default("9216"),
               kHeads.with_default("8"),
               kKeyHeads.with_default("4"),
               kHeadDim.with_default("256"),
               kRmsNormEps,
               {.key = "hidden_activation",
                .type = KeyType::Text,
                .fallback = R"("gelu_pytorch_tanh")"},
               kTied.with_default("true"),
               kAttentionBias,
               {.key = "query_pre_attn_scalar", .type = KeyType::Number, .fallback = "256"},
               {.key = "final_logit_softcapping", .type = KeyType::Number},
               {.key = "use_bidirectional_attention", .type = KeyType::Flag, .fallback = "false"},
               kRopeTheta.with_default("1e6"),
               {.key = "rope_local_base_freq", .type = KeyType::Number, .fallback = "1e4"},
               kWindow,
               {.key = "sliding_window_pattern", .fallback = "6"},
               kLayerTypes},
      .tensors = llama_rows({.qkv_bias = kAttentionBias.key,
                             .output_bias = kAttentionBias.key,
                             .qk_norm = true,
                             .sandwich_norms = true,
                             .norms = &kAddOne}),
      .scales_embedding = true,
      .llama_cpp = {.name = "gemma3",
                    .translation = Translation::Always,
                    .window_period = 6,
                    .layers_scaled_by_hidden_size = 62}};
}

}  // namespace loadstone::models
