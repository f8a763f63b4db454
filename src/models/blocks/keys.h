#pragma once

#include "models/key_row.h"

// The rows of keys that many families have. Each family gives them its own defaults.

namespace loadstone::models::keys {

inline constexpr KeyRow kVocabSize{
    .key = "vocab_size", .gguf = "vocab_size", .gguf_rows_of = "embed_tokens"};
inline constexpr KeyRow kLayers{.key = "num_hidden_layers", .gguf = "block_count"};
inline constexpr KeyRow kPositions{.key = "max_position_embeddings", .gguf = "context_length"};
inline constexpr KeyRow kHiddenSize{.key = "hidden_size", .gguf = "embedding_length"};
inline constexpr KeyRow kMlpSize{.key = "intermediate_size", .gguf = "feed_forward_length"};
inline constexpr KeyRow kHeads{.key = "num_attention_heads", .gguf = "attention.head_count"};
inline constexpr KeyRow kKeyHeads{.key = "num_key_value_heads",
                                  .formula = "num_attention_heads",
                                  .gguf = "attention.head_count_kv"};
inline constexpr std::string_view kHiddenSizePerHead = "hidden_size / num_attention_heads";
inline constexpr KeyRow kHeadDim{
    .key = "head_dim",
    .formula = kHiddenSizePerHead,
    .gguf = "attention.key_length",
    .gguf_repeats = {"attention.value_length", "rope.dimension_count"}};
/// For a family whose heads, in llama.cpp, add up to the hidden size.
inline constexpr KeyRow kFillingHeadDim = kHeadDim.fixed_in_llama_cpp(kHiddenSizePerHead);
/// For a family whose rope does not turn the whole head, or that has none.
constexpr KeyRow without_rope(KeyRow head_dim) {
  head_dim.gguf_repeats.back() = {};
  return head_dim;
}
// For a family whose config has neither.
inline constexpr KeyRow kDerivedKeyHeads = kKeyHeads.with(&KeyRow::place, KeyPlace::Derived);
inline constexpr KeyRow kDerivedHeadDim =
    without_rope(kHeadDim).with(&KeyRow::place, KeyPlace::Derived);

inline constexpr KeyRow kRmsNormEps{.key = "rms_norm_eps",
                                    .type = KeyType::Number,
                                    .fallback = "1e-6",
                                    .gguf = "attention.layer_norm_rms_epsilon"};
inline constexpr KeyRow kLayerNormEps{.key = "layer_norm_eps",
                                      .type = KeyType::Number,
                                      .fallback = "1e-5",
                                      .gguf = "attention.layer_norm_epsilon"};
inline constexpr KeyRow kActivation = fixed_key("hidden_act", KeyType::Text, R"("silu")");
inline constexpr KeyRow kGeluActivation = fixed_key("hidden_act", KeyType::Text, R"("gelu")");
inline constexpr KeyRow kTied{.key = "tie_word_embeddings",
                              .type = KeyType::Flag,
                              .fallback = "false",
                              .place = KeyPlace::WholeOrText};
inline constexpr KeyRow kAttentionBias = flag_key("attention_bias", "false");
inline constexpr KeyRow kNoAttentionBias = kAttentionBias.fixed_in_llama_cpp("false");
inline constexpr KeyRow kMlpBias = flag_key("mlp_bias", "false");
inline constexpr KeyRow kScoreScalar{
    .key = "query_pre_attn_scalar", .type = KeyType::Number, .fallback = "256"};
inline constexpr KeyRow kFinalSoftcap{.key = "final_logit_softcapping",
                                      .type = KeyType::Number,
                                      .gguf = "final_logit_softcapping",
                                      .gguf_fallback = "null"};

inline constexpr KeyRow kExperts{
    .key = "num_experts", .other_spelling = "num_local_experts", .gguf = "expert_count"};
inline constexpr KeyRow kExpertsUsed{.key = "num_experts_per_tok", .gguf = "expert_used_count"};
inline constexpr KeyRow kExpertSize{.key = "moe_intermediate_size",
                                    .gguf = "expert_feed_forward_length"};

/// Only the tensors tell whether a checkpoint still has these layers.
inline constexpr KeyRow kDraftLayers{.key = "num_nextn_predict_layers", .type = KeyType::Count};

// GGUF spells ropes and layer types otherwise than key for key. The files of gguf/ translate them.

inline constexpr KeyRow kRopeTheta{.key = "rope_theta", .type = KeyType::Number, .fallback = "1e4"};
inline constexpr KeyRow kSlidingTheta{
    .key = "rope_local_base_freq", .type = KeyType::Number, .fallback = "1e4"};
/// A family has this row only for its default, or if only the newer spelling can say its ropes.
inline constexpr KeyRow kRopeParameters{.key = "rope_parameters", .type = KeyType::Json};
inline constexpr KeyRow kRotaryShare{.key = "partial_rotary_factor",
                                     .type = KeyType::Number,
                                     .fallback = "1",
                                     .place = KeyPlace::Rope};
/// How many values of each head the rope turns. A family that has `kRotaryShare` has this too.
std::int64_t rotary_dim(const Hyperparameters& model);
inline constexpr KeyRow kRotaryDim =
    derived_key("rotary_dim", {}, "rope.dimension_count").with(&KeyRow::compute, rotary_dim);
/// How many pairs of a head follow each of time, height and width.
inline constexpr KeyRow kRopeSections{
    .key = "mrope_section", .type = KeyType::Json, .place = KeyPlace::Rope};

inline constexpr KeyRow kUsesWindow = flag_key("use_sliding_window", "false");
inline constexpr KeyRow kWindow{
    .key = "sliding_window", .type = KeyType::Count, .fallback = "4096"};
inline constexpr KeyRow kFirstWindowedLayer{
    .key = "max_window_layers", .type = KeyType::Count, .fallback = "28"};
inline constexpr KeyRow kLayerTypes{.key = "layer_types", .type = KeyType::Json};

}  // namespace loadstone::models::keys
