#pragma once

#include "models/family.h"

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
inline constexpr KeyRow kHeadDim{
    .key = "head_dim",
    .formula = "hidden_size / num_attention_heads",
    .gguf = "attention.key_length",
    .gguf_repeats = {"attention.value_length", "rope.dimension_count"}};
inline constexpr KeyRow kRmsNormEps{.key = "rms_norm_eps",
                                    .type = KeyType::Number,
                                    .fallback = "1e-6",
                                    .gguf = "attention.layer_norm_rms_epsilon"};
inline constexpr KeyRow kActivation{
    .key = "hidden_act", .type = KeyType::Text, .fallback = R"("silu")"};
inline constexpr KeyRow kTied{.key = "tie_word_embeddings",
                              .type = KeyType::Flag,
                              .fallback = "false",
                              .is_outside_text_config = true};
inline constexpr KeyRow kAttentionBias{
    .key = "attention_bias", .type = KeyType::Flag, .fallback = "false"};

inline constexpr KeyRow kExperts{.key = "num_experts",
                                 .type = KeyType::Count,
                                 .other_spelling = "num_local_experts",
                                 .gguf = "expert_count"};
inline constexpr KeyRow kExpertsUsed{.key = "num_experts_per_tok", .gguf = "expert_used_count"};
inline constexpr KeyRow kExpertSize{.key = "moe_intermediate_size",
                                    .gguf = "expert_feed_forward_length"};

// GGUF spells ropes and windows otherwise than key for key. The files of gguf/ translate them.

inline constexpr KeyRow kRopeTheta{.key = "rope_theta", .type = KeyType::Number, .fallback = "1e4"};
inline constexpr KeyRow kUsesWindow{
    .key = "use_sliding_window", .type = KeyType::Flag, .fallback = "false"};
inline constexpr KeyRow kWindow{
    .key = "sliding_window", .type = KeyType::Count, .fallback = "4096"};
inline constexpr KeyRow kFirstWindowedLayer{
    .key = "max_window_layers", .type = KeyType::Count, .fallback = "28"};
inline constexpr KeyRow kLayerTypes{.key = "layer_types", .type = KeyType::List};

}  // namespace loadstone::models::keys
