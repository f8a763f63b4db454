#include "models/blocks/classic.h"

namespace loadstone::models {

Family gpt_neox_family() {
  using namespace keys;
  TensorRows rows =
      classic_decoder_rows("layers.{layer}.attention.query_key_value", kAttentionBias.key);
  rename_on_hub(rows, {{kEmbeddingRole, "embed_in"},
                       {"o_proj", "layers.{layer}.attention.dense"},
                       {"up_proj", "layers.{layer}.mlp.dense_h_to_4h"},
                       {"down_proj", "layers.{layer}.mlp.dense_4h_to_h"},
                       {kFinalNormRole, "final_layer_norm"},
                       {kHeadRole, "embed_out"}});
  row_of(rows, kHeadRole).in_memory = "lm_head";
  // On the Hub each head has its queries, keys and values together.
  TensorRow& qkv = row_of(rows, "qkv_proj");
  qkv.role = "qkv_by_head_proj";
  qkv.transforms = {{.kind = Transform::Kind::Regroup,
                     .sizes = kHeadDim.key,
                     .groups = kHeads.key,
                     .repeats = "3"}};
  qkv.cut = {0, kHeads.key};
  return {.name = "gpt_neox",
          .title = "GPT-NeoX and Pythia",
          .model_types = {"gpt_neox"},
          .usual_class = "GPTNeoXForCausalLM",
          .keys = {kVocabSize.with_default("50432"), kLayers.with_default("44"),
                   kPositions.with_default("2048"), kHiddenSize.with_default("6144"),
                   kMlpSize.with_default("24576"), kHeads.with_default("64"), kDerivedKeyHeads,
                   kDerivedHeadDim, kLayerNormEps, kGeluActivation, kTied,
                   fixed_key(kAttentionBias.key, KeyType::Flag, "true"),
                   kRopeTheta.spelled("rotary_emb_base"),
                   kRotaryShare.with_default("0.25").spelled("rotary_pct"), kRotaryDim,
                   flag_key("use_parallel_residual", "true").in_gguf("use_parallel_residual")},
          .tensors = rows,
          .body_prefix = "gpt_neox",
          .buffers = {kRopeBuffers, "*.attention.bias", "*.attention.masked_bias"},
          .mlx_lm = {.has_head_in_body = true,
                     .layers = "h",
                     .head = MlxLmHead::NeverTied,
                     .assumed_sizes = {kFourfoldMlp}},
          .llama_cpp = {.name = "gptneox", .output = OutputTensor::Required}};
}

}  // namespace loadstone::models
