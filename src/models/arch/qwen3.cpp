#include "models/blocks/decoder.h"

namespace loadstone::models {
namespace {

/// Qwen3-Reranker was trained to answer this. llama.cpp fills in the two texts.
constexpr std::string_view kQwen3RankingPrompt =
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and "
    "the Instruct provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n"
    "<|im_start|>user\n<Instruct>: Given a web search query, retrieve relevant passages that "
    "answer the query\n<Query>: {query}\n<Document>: {document}<|im_end|>\n"
    "<|im_start|>assistant\n<think>\n\n</think>\n\n";

}  // namespace

Family qwen3_family() {
  using namespace keys;
  TensorRows rows = llama_rows(
      {.qkv_bias = kAttentionBias.key, .output_bias = kAttentionBias.key, .qk_norm = true});
  rows.push_back(classifier_row("score"));
  return {
      .name = "qwen3",
      .title = "Qwen3",
      .model_types = {"qwen3"},
      .usual_class = "Qwen3ForCausalLM",
      .keys =
          decoder_keys({.vocab_size = "151936",
                        .layers = "32",
                        .positions = "32768",
                        .hidden_size = "4096",
                        .mlp_size = "22016",
                        .heads = "32",
                        .key_heads = "32",
                        .head_dim = "128"},
                       {kNoAttentionBias, kUsesWindow, kWindow, kFirstWindowedLayer, kLayerTypes}),
      .tensors = rows,
      .layer_types = {.is_full = is_before_windows},
      .fits_config = true,
      .mlx_lm = {.reads_hub_layout = true},
      .llama_cpp = {
          .name = "qwen3", .on_failure = OnFailure::Fails, .ranking_prompt = kQwen3RankingPrompt}};
}

}  // namespace loadstone::models
