#include "models/blocks/decoder.h"

namespace loadstone::models {

Family qwen2_family() {
  using namespace keys;
  return {.name = "qwen2",
          .title = "Qwen2",
          .model_types = {"qwen2"},
          .usual_class = "Qwen2ForCausalLM",
          .keys = decoder_keys(
              {.vocab_size = "151936",
               .layers = "32",
               .positions = "32768",
               .hidden_size = "4096",
               .mlp_size = "22016",
               .heads = "32",
               .key_heads = "32"},
              {kFillingHeadDim, kUsesWindow, kWindow, kFirstWindowedLayer, kLayerTypes}),
          .tensors = llama_rows({.qkv_bias = kAlwaysBiased}),
          .layer_types = {.is_full = is_before_windows},
          .fits_config = true,
          .mlx_lm = {.reads_hub_layout = true},
          .llama_cpp = {.name = "qwen2", .on_failure = OnFailure::Fails, .layers_of_70b = 80}};
}

}  // namespace loadstone::models
