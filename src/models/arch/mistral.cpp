#include "models/blocks/decoder.h"
#include "models/gguf/model_keys.h"

namespace loadstone::models {

Family mistral_family() {
  using namespace keys;
  return {.name = "mistral",
          .title = "Mistral",
          .model_types = {"mistral"},
          .usual_class = "MistralForCausalLM",
          .keys = decoder_keys({.vocab_size = "32000",
                                .layers = "32",
                                .positions = "131072",
                                .hidden_size = "4096",
                                .mlp_size = "14336",
                                .heads = "32",
                                .key_heads = "8"},
                               {kWindow, kLayerTypes}),
          .tensors = llama_rows({.queries_and_keys = {kInterleaveHeadHalves}}),
          .layer_types = {.is_full = has_no_window},
          .fits_config = true,
          // Without a window it is a Llama, and its files come back as one.
          .llama_cpp = {
              .name = "llama",
              .describes = [](const gguf::ModelKeys& file) { return file.has(gguf::kWindow); },
              .rope_tensors = RopeTensors::Llama3,
              .ignores_windows = true,
              .layers_of_70b = 80,
              .only_grouped_queries_are_70b = true}};
}

}  // namespace loadstone::models
