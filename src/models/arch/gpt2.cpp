#include "models/blocks/classic.h"

namespace loadstone::models {

Family gpt2_family() {
  using namespace keys;
  TensorRows rows = classic_decoder_rows("h.{layer}.attn.c_attn", kAlwaysBiased);
  rename_on_hub(rows, {{kEmbeddingRole, "wte"},
                       {"attention_norm", "h.{layer}.ln_1"},
                       {"o_proj", "h.{layer}.attn.c_proj"},
                       {"mlp_norm", "h.{layer}.ln_2"},
                       {"up_proj", "h.{layer}.mlp.c_fc"},
                       {"down_proj", "h.{layer}.mlp.c_proj"},
                       {kFinalNormRole, "ln_f"}});
  for (const std::string_view role : {"qkv_proj", "o_proj", "up_proj", "down_proj"})
    row_of(rows, role).is_conv1d = true;
  insert_after(rows, kEmbeddingRole,
               {{.role = "embed_positions",
                 .hub = "wpe",
                 .gguf = "position_embd",
                 .shape = "max_position_embeddings, hidden_size",
                 .kind = WeightClass::Table}});
  return {
      .name = "gpt2",
      .title = "GPT-2",
      .model_types = {"gpt2"},
      .usual_class = "GPT2LMHeadModel",
      .keys = {kVocabSize.with_default("50257"), kLayers.spelled("n_layer").with_default("12"),
               kPositions.spelled("n_positions").with_default("1024"),
               kHiddenSize.spelled("n_embd").with_default("768"),
               kMlpSize.spelled("n_inner").with(&KeyRow::formula, "4 * hidden_size"),
               kHeads.spelled("n_head").with_default("12"), kDerivedKeyHeads, kDerivedHeadDim,
               kLayerNormEps.spelled("layer_norm_epsilon"),
               fixed_key(kActivation.key, KeyType::Text, R"("gelu_new")")
                   .spelled("activation_function"),
               kTied.with_default("true"), fixed_key("scale_attn_weights", KeyType::Flag, "true"),
               fixed_key("scale_attn_by_inverse_layer_idx", KeyType::Flag, "false")},
      .tensors = rows,
      .body_prefix = "transformer",
      .buffers = {"*.attn.bias", "*.attn.masked_bias"},
      .mlx_lm = {.head = MlxLmHead::AlwaysTied,
                 .own_keys = {{"n_ctx", kPositions.key}},
                 .assumed_sizes = {kFourfoldMlp}},
      .llama_cpp = {.name = "gpt2"}};
}

}  // namespace loadstone::models
