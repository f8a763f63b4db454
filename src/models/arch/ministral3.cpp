#include "formats/settings.h"
#include "models/blocks/decoder.h"

namespace loadstone::models {

Family ministral3_family() {
  using namespace keys;
  return {
      .name = "ministral3",
      .title = "Ministral 3",
      .model_types = {"mistral3", "ministral3"},
      .describes =
          [](const formats::Settings& config) {
            return config["text_config"]["model_type"].text() == "ministral3";
          },
      .usual_class = "Ministral3ForCausalLM",
      .keys = decoder_keys(
          {.vocab_size = "131072",
           .layers = "34",
           .positions = "262144",
           .hidden_size = "4096",
           .mlp_size = "14336",
           .heads = "32",
           .key_heads = "8",
           .head_dim = "128",
           .eps = "1e-5"},
          {kWindow.with_default("null"),
           kRopeParameters.with_default(
               R"({"rope_type": "yarn", "rope_theta": 1e6, "factor": 16.0, "original_max_position_embeddings": 16384, "mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.1})"),
           // Queries grow by this much with the logarithm of how many such lengths came before
           // them.
           {.key = "llama_4_scaling_beta",
            .type = KeyType::Number,
            .place = KeyPlace::Rope,
            .gguf = "attention.temperature_scale",
            .gguf_fallback = "0.0"},
           {.key = "original_max_position_embeddings",
            .formula = kPositions.key,
            .place = KeyPlace::Rope,
            .gguf = "rope.scaling.original_context_length"}}),
      .tensors = llama_rows({.queries_and_keys = {kInterleaveHeadHalves}}),
      .layer_types = {.is_full = has_no_window},
      .llama_cpp = {.name = "mistral3",
                    .rope_tensors = RopeTensors::Llama3,
                    .yarn_multiplier = YarnMultiplier::ScalesRope,
                    .reads_yarn_betas = true,
                    .ignores_windows = true}};
}

}  // namespace loadstone::models
