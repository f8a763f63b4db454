#pragma once

#include "models/family.h"

// The rows of tensors that many families have.

namespace loadstone::models {

// The roles that code asks for by name. `Decoder`'s members have the same names.
inline constexpr std::string_view kEmbeddingRole = "embed_tokens";
inline constexpr std::string_view kHeadRole = "lm_head";
inline constexpr std::string_view kFinalNormRole = "norm";

/// The ways in which decoders of Llama's shape differ.
struct LlamaVariant {
  std::string_view qkv_bias{};  ///< Each of these three is as `TensorRow::bias`.
  std::string_view output_bias{};
  std::string_view mlp_bias{};
  bool qk_norm = false;
  bool sandwich_norms = false;
  const Transform* norms = nullptr;
  const Transform* queries_and_keys = nullptr;
};

/// A whole decoder with a gated MLP in every layer.
TensorRows llama_rows(const LlamaVariant& variant);

/// The same decoder, with a router and gated experts in place of the MLP of some layers.
TensorRows with_routed_experts(TensorRows decoder, decltype(TensorRow::is_in_layer) has_experts,
                               decltype(TensorRow::is_in_layer) has_mlp);

}  // namespace loadstone::models
