#include "models/blocks/decoder.h"
#include "models/gguf/key_writer.h"

namespace loadstone::models {
namespace {

constexpr KeyRow kLogitSoftcap =
    keys::kFinalSoftcap.with_default("30.0").with(&KeyRow::gguf_fallback, "30.0");
constexpr KeyRow kScoreSoftcap{.key = "attn_logit_softcapping",
                               .type = KeyType::Number,
                               .fallback = "50.0",
                               .gguf = "attn_logit_softcapping",
                               .gguf_fallback = "50.0"};

/// llama.cpp always applies both caps, so one that the config turns off is put out of reach.
void write_gemma2(gguf::KeyWriter& file) {
  for (const KeyRow& cap : {kLogitSoftcap, kScoreSoftcap}) {
    if (!file.model()[cap.key].is_set()) file.set_number(cap.gguf, 1e9);
  }
}

}  // namespace

Family gemma2_family() {
  using namespace keys;
  return {.name = "gemma2",
          .title = "Gemma 2",
          .model_types = {"gemma2"},
          .usual_class = "Gemma2ForCausalLM",
          .keys = decoder_keys({.vocab_size = "256000",
                                .layers = "26",
                                .positions = "8192",
                                .hidden_size = "2304",
                                .mlp_size = "9216",
                                .heads = "8",
                                .key_heads = "4",
                                .head_dim = "256",
                                .tied = "true"},
                               {fixed_key(kActivation.key, KeyType::Text, R"("gelu_pytorch_tanh")")
                                    .spelled("hidden_activation"),
                                kNoAttentionBias, kScoreScalar, kScoreSoftcap, kLogitSoftcap,
                                fixed_key("use_bidirectional_attention", KeyType::Flag, "false"),
                                kWindow, kLayerTypes}),
          .tensors = llama_rows({.qkv_bias = kAttentionBias.key,
                                 .output_bias = kAttentionBias.key,
                                 .sandwich_norms = true,
                                 .norms = {kAddOne}}),
          .layer_types = {.period = "2"},
          .scales_embedding = true,
          .mlx_lm = {.head = MlxLmHead::AlwaysTied,
                     .needed_keys = {"attn_logit_softcapping", kFinalSoftcap.key}},
          .llama_cpp = {.name = "gemma2",
                        .output = OutputTensor::Never,
                        .period = 2,
                        .needs_window = true,
                        .layers_scaled_by_hidden_size = 46,
                        .write = write_gemma2}};
}

}  // namespace loadstone::models
