#include "models/blocks/decoder.h"

namespace loadstone::models {

Family llama_family() {
  using namespace keys;
  return {.name = "llama",
          .title = "Llama",
          .model_types = {"llama"},
          .usual_class = "LlamaForCausalLM",
          .other_classes = {"LLaMAFor"},
          .keys = decoder_keys({.vocab_size = "32000",
                                .layers = "32",
                                .positions = "2048",
                                .hidden_size = "4096",
                                .mlp_size = "11008",
                                .heads = "32"},
                               {kAttentionBias, kMlpBias}),
          .tensors = llama_rows({.qkv_bias = kAttentionBias.key,
                                 .output_bias = kAttentionBias.key,
                                 .mlp_bias = kMlpBias.key,
                                 .queries_and_keys = {kInterleaveHeadHalves}}),
          .fits_config = true,
          .mlx_lm = {.reads_hub_layout = true},
          .llama_cpp = {.name = "llama",
                        .on_failure = OnFailure::Fails,
                        .rope_tensors = RopeTensors::Llama3,
                        .layers_of_70b = 80,
                        .only_grouped_queries_are_70b = true}};
}

}  // namespace loadstone::models
