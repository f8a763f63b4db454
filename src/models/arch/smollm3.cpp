#include "models/blocks/decoder.h"
#include "models/hyperparameters.h"

namespace loadstone::models {

Family smollm3_family() {
  using namespace keys;
  return {.name = "smollm3",
          .title = "SmolLM3",
          .model_types = {"smollm3"},
          .usual_class = "SmolLM3ForCausalLM",
          .keys = decoder_keys(
              {.vocab_size = "128256",
               .layers = "36",
               .positions = "32768",
               .hidden_size = "2048",
               .mlp_size = "11008",
               .heads = "16",
               .key_heads = "4",
               .theta = "2e6",
               .tied = "true"},
              {kNoAttentionBias, kMlpBias.fixed_in_llama_cpp("false"), kRotatedLayers,
               kUnrotatedPeriod, kUsesWindow, kWindow.with_default("null"), kLayerTypes}),
          .tensors = llama_family().tensors,
          .layer_types = {.is_full =
                              [](const Hyperparameters& model, int layer) {
                                return !model.flag(kUsesWindow.key) ||
                                       has_no_window(model, layer) ||
                                       is_rotated_layer(model, layer);
                              }},
          .llama_cpp = {.name = "smollm3",
                        .write = require_every_fourth_layer_unrotated,
                        .read = read_rotated_layers}};
}

}  // namespace loadstone::models
