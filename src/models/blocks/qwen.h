#pragma once

#include "models/blocks/experts.h"

// The rows that Qwen's mixtures of experts and its hybrid models share.

namespace loadstone::models {

/// `normalizes` is whether llama.cpp makes the chosen experts' weights add up to 1.
KeyRows qwen_expert_keys(std::string_view experts, std::string_view used, std::string_view size,
                         std::string_view normalizes);
inline constexpr KeyRow kNormalizesChosen = flag_key("norm_topk_prob", "false");
inline constexpr KeyRow kSharedExpertSize{.key = "shared_expert_intermediate_size",
                                          .formula = "intermediate_size",
                                          .gguf = "expert_shared_feed_forward_length"};

/// Gives experts to the layers that `decoder_sparse_step` and `mlp_only_layers` choose. The output
/// of a shared expert is weighed by a gate of its own.
TensorRows with_qwen_experts(TensorRows decoder, bool has_shared_expert);
/// For `InLlamaCpp::write`.
void require_experts(gguf::KeyWriter& file);

/// A decoder whose attention is gated, and is a gated delta net in most layers. `inputs` are that
/// net's projections. `by_value_head` gives the transforms of a tensor that has `size` values for
/// each value head along an axis, from `start`.
using ByValueHead = Transforms (*)(std::string_view size, std::string_view start, std::size_t axis);
TensorRows delta_net_decoder_rows(TensorRows inputs, ByValueHead by_value_head);
KeyRows delta_net_keys();
inline constexpr LayerTypes kDeltaNetLayers{.other = "linear_attention",
                                            .period = "full_attention_interval"};
inline constexpr std::string_view kLinearKeyHeads = "linear_num_key_heads";
/// The cut of a tensor that has the net's queries, keys and values one after another.
Cut delta_net_qkv_cut();

}  // namespace loadstone::models
