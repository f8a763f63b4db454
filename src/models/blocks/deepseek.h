#pragma once

#include "models/blocks/experts.h"

// The rows that DeepSeek's models share with each other, and their experts with GLM's.

namespace loadstone::models {

/// transformers' defaults, as JSON.
struct DeepSeekExpertDefaults {
  std::string_view experts;
  std::string_view used;
  std::string_view size;
  std::string_view shared;
  std::string_view dense_layers;
  std::string_view scale;
  std::string_view groups;
  std::string_view groups_used;
};

/// A router gives either softmax scores, or sigmoid ones that it chooses among with a bias.
enum class Routing : std::uint8_t { Softmax = 1, Sigmoid = 2 };  // These are GGUF's numbers.

KeyRows deepseek_expert_keys(const DeepSeekExpertDefaults& defaults, Routing routing);
/// Gives routed and shared experts to all layers but the first `first_k_dense_replace`.
TensorRows with_deepseek_experts(TensorRows decoder, Routing routing);
/// Whether the router first chooses among groups of experts.
bool chooses_groups(const Hyperparameters& model);
/// For `InLlamaCpp::write` and `read`.
void write_expert_groups(gguf::KeyWriter& file);
void read_expert_groups(gguf::ConfigMaker& config);

/// A decoder with multi-head latent attention.
TensorRows latent_attention_rows();
KeyRows latent_attention_keys();
/// For `InLlamaCpp::unadapted_roles`.
std::vector<std::string_view> latent_attention_unadapted_roles();
void write_latent_attention(gguf::KeyWriter& file);
void read_latent_attention(gguf::ConfigMaker& config);

}  // namespace loadstone::models
