#include "models/blocks/decoder.h"
#include "models/gguf/key_writer.h"
#include "models/vision/tower.h"

namespace loadstone::models {
namespace {

/// transformers caps the logits in a text-only model alone.
void write_gemma3(gguf::KeyWriter& file) {
  if (file.model().is_multimodal()) file.erase(keys::kFinalSoftcap.gguf);
}

}  // namespace

Family gemma3_family() {
  using namespace keys;
  return {.name = "gemma3",
          .title = "Gemma 3",
          .model_types = {"gemma3", "gemma3_text"},
          .usual_class = "Gemma3ForCausalLM",
          .other_classes = {"Gemma3TextModel"},
          .keys = decoder_keys(
              {.vocab_size = "262208",
               .layers = "26",
               .positions = "131072",
               .hidden_size = "2304",
               .mlp_size = "9216",
               .heads = "8",
               .key_heads = "4",
               .head_dim = "256",
               .theta = "1e6"},
              {fixed_key(kActivation.key, KeyType::Text, R"("gelu_pytorch_tanh")")
                   .spelled("hidden_activation"),
               kTied.with_default("true").with(&KeyRow::place, KeyPlace::Whole), kNoAttentionBias,
               kScoreScalar, kFinalSoftcap, flag_key("use_bidirectional_attention", "false"),
               kSlidingTheta, kWindow,
               size_key("sliding_window_pattern", "6").with(&KeyRow::formula, "6"), kLayerTypes}),
          .tensors = llama_rows({.qkv_bias = kAttentionBias.key,
                                 .output_bias = kAttentionBias.key,
                                 .qk_norm = true,
                                 .sandwich_norms = true,
                                 .norms = {kAddOne}}),
          .layer_types = {.period = "sliding_window_pattern"},
          .sliding_rope = SlidingRope::Own,
          .fits_config = true,
          .scales_embedding = true,
          .tower = &gemma3_tower(),
          .mlx_lm = {.reads_hub_layout = true},
          .llama_cpp = {.name = "gemma3",
                        .on_failure = OnFailure::Fails,
                        .period = 6,
                        .layers_scaled_by_hidden_size = 62,
                        .write = write_gemma3}};
}

}  // namespace loadstone::models
