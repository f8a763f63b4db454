#include "models/blocks/decoder.h"

namespace loadstone::models {

/// It norms the output of each block and not its input, and all the heads of q and k together.
Family olmo2_family() {
  using namespace keys;
  TensorRows rows = llama_rows({.qkv_bias = kAttentionBias.key,
                                .output_bias = kAttentionBias.key,
                                .qk_norm = true,
                                .sandwich_norms = true});
  replace_roles(rows, {"attention_norm", "mlp_norm"});
  row_of(rows, "q_norm").shape = "num_attention_heads * head_dim";
  row_of(rows, "k_norm").shape = "num_key_value_heads * head_dim";
  return {.name = "olmo2",
          .title = "OLMo 2",
          .model_types = {"olmo2"},
          .usual_class = "Olmo2ForCausalLM",
          .keys = decoder_keys({.vocab_size = "50304",
                                .layers = "32",
                                .positions = "2048",
                                .hidden_size = "4096",
                                .mlp_size = "11008",
                                .heads = "32",
                                .eps = "1e-5"},
                               {kFillingHeadDim, kNoAttentionBias}),
          .tensors = rows,
          .llama_cpp = {.name = "olmo2", .output = OutputTensor::Required}};
}

}  // namespace loadstone::models
