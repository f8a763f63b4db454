#pragma once

#include "models/blocks/decoder.h"

// The rows of a mixture of experts.

namespace loadstone::models {

/// On the Hub, the names of the three matrices of a gated MLP.
struct MlpNames {
  std::string_view gate;
  std::string_view up;
  std::string_view down;
};

inline constexpr MlpNames kUsualExperts{"layers.{layer}.mlp.experts.{expert}.gate_proj",
                                        "layers.{layer}.mlp.experts.{expert}.up_proj",
                                        "layers.{layer}.mlp.experts.{expert}.down_proj"};

/// A router, and gated experts of `moe_intermediate_size`. `bias` is as in `TensorRow`.
TensorRows routed_experts(std::string_view router = "layers.{layer}.mlp.gate",
                          const MlpNames& experts = kUsualExperts, std::string_view bias = {});
/// Adds an MLP of `shared_expert_intermediate_size` that every token passes through.
TensorRows with_shared_expert(TensorRows experts, const MlpNames& names);

/// Puts `experts` in the place of the MLP of every layer.
void replace_mlp(TensorRows& rows, const TensorRows& experts);
/// The same in the layers for which `has_experts` is true.
template <LayerTest has_experts>
void replace_some_mlps(TensorRows& rows, TensorRows experts) {
  for (const std::string_view role : {"gate_proj", "up_proj", "down_proj"}) {
    row_of(rows, role).is_in_layer = [](const Hyperparameters& model, int layer) {
      return !has_experts(model, layer);
    };
  }
  for (TensorRow& row : experts) row.is_in_layer = has_experts;
  insert_after(rows, "down_proj", experts);
}

/// The two stacks of a family. `like` has what else they share.
std::vector<StackRow> expert_stacks(
    std::string_view gate_and_up = "layers.{layer}.mlp.experts.gate_up_proj",
    std::string_view down = "layers.{layer}.mlp.experts.down_proj",
    const StackRow& like = {.name = {}, .roles = {}});

/// For a family whose config counts `num_local_experts`, each of `intermediate_size`.
KeyRows local_expert_keys(std::string_view experts, std::string_view used);

}  // namespace loadstone::models
