#include "engine/quantization/ggml_recipes.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "core/box.h"

namespace loadstone::engine {
namespace {

using enum DType;

// Each pattern takes llama.cpp's names and transformers'.

bool is_matrix(const TensorInfo& tensor) {
  // Norms, routers, small tables and kernels: llama.cpp needs these exact, or cannot run on blocks.
  static const RE2 stays(
      R"(norm\.weight|ffn_gate_inp|\.(mlp|block_sparse_moe)\.gate\.|altup|laurel|per_layer_model_proj)"
      R"(|^position_embd|^token_types|conv1d|shortconv\.conv|attn_rel_b)"
      R"(|time_mix_(first|[wavg][012]|decay_w[12]|lerp_fused)\.)",
      RE2::Latin1);
  const DTypeKind kind = dtype_info(tensor.dtype).kind;
  return (kind == DTypeKind::Float || kind == DTypeKind::Quantized) &&
         tensor.quantization.empty() && tensor.name.ends_with("weight") &&
         tensor.shape.size() >= 2 && element_count(tensor.shape) > tensor.shape.back() &&
         !RE2::PartialMatch(tensor.name, stays);
}

bool is_head(const TensorInfo& tensor) {
  return tensor.name == "output.weight" || tensor.name.ends_with("lm_head.weight");
}

bool is_embedding(const TensorInfo& tensor) {
  return tensor.name == "token_embd.weight" || tensor.name.ends_with("embed_tokens.weight");
}

std::optional<int> layer_of(const TensorInfo& tensor) {
  static const RE2 layer(R"((?:^|\.)(?:blk|layers)\.(\d{1,6})\.)", RE2::Latin1);
  int number = 0;
  return RE2::PartialMatch(tensor.name, layer, &number) ? std::optional(number) : std::nullopt;
}

/// Q4_K_M.
class Mix {
 public:
  Mix(std::span<const TensorInfo> tensors, const Metadata& metadata)
      : has_head_(std::ranges::any_of(tensors, is_head)) {
    for (const TensorInfo& tensor : tensors) {
      layers_ = std::max(layers_, layer_of(tensor).value_or(-1) + 1);
    }
    const auto text = [&](const std::string& key) {
      const auto found = metadata.find(key);
      return found == metadata.end() ? "" : found->second.text();
    };
    const std::string family = text("general.architecture");
    has_eight_experts_ = text(family + ".expert_count") == "8";
    is_70b_ = layers_ == 80 && (family == "qwen2" ||
                                (family == "llama" && text("llama.attention.head_count") !=
                                                          text("llama.attention.head_count_kv")));
  }

  DType dtype_of(const TensorInfo& tensor) const {
    const auto is = [&](std::string_view in_gguf, std::string_view in_transformers) {
      return tensor.name.find(in_gguf) != std::string::npos ||
             tensor.name.find(in_transformers) != std::string::npos;
    };
    if (has_head_ ? is_head(tensor) : is_embedding(tensor)) {
      return has_whole_rows(Q6_K, tensor.shape) ? Q6_K : Q8_0;
    }
    if (is(".attn_v.", ".v_proj.")) {
      if (has_eight_experts_) return Q8_0;
      if (needs_more_bits(tensor)) return Q6_K;
      return is_70b_ ? Q5_K : Q4_K;
    }
    if (is(".ffn_down", ".down_proj.")) return needs_more_bits(tensor) ? Q6_K : Q4_K;
    if (is(".attn_qkv.", ".qkv_proj.")) return Q5_K;
    if (has_eight_experts_ && is(".attn_k.", ".k_proj.")) return Q8_0;
    if (has_eight_experts_ && is(".attn_output.", ".o_proj.")) return Q5_K;
    return Q4_K;
  }

 private:
  /// The first and the last eighth of the layers, and every third one between.
  bool needs_more_bits(const TensorInfo& tensor) const {
    const int layer = layer_of(tensor).value_or(0);
    return layer < layers_ / 8 || layer >= 7 * layers_ / 8 || (layer - layers_ / 8) % 3 == 2;
  }

  bool has_head_;
  bool has_eight_experts_ = false;
  bool is_70b_ = false;
  int layers_ = 0;
};

/// Rows that do not divide into blocks of 256 get blocks of 32 with no fewer bits, or else F16.
DType fitted(DType dtype, const Shape& shape) {
  if (has_whole_rows(dtype, shape)) return dtype;
  if (!has_whole_rows(Q8_0, shape)) return F16;
  if (dtype == Q4_K) return Q5_0;
  return dtype == Q5_K ? Q5_1 : Q8_0;
}

}  // namespace

std::span<const GgmlRecipe> ggml_recipes() {
  static constexpr std::array<GgmlRecipe, 8> kRecipes{{{"Q8_0", Q8_0, 7},
                                                       {"Q4_0", Q4_0, 2},
                                                       {"Q5_0", Q5_0, 8},
                                                       {"Q5_1", Q5_1, 9},
                                                       {"Q4_K", Q4_K, 14},
                                                       {"Q5_K", Q5_K, 16},
                                                       {"Q6_K", Q6_K, 18},
                                                       {"Q4_K_M", Q4_K, 15, true}}};
  return kRecipes;
}

std::vector<std::optional<DType>> choose_dtypes(const GgmlRecipe& recipe,
                                                std::span<const TensorInfo> tensors,
                                                const Metadata& metadata) {
  const Mix mix(tensors, metadata);
  std::vector<std::optional<DType>> dtypes(tensors.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (!is_matrix(tensors[i])) continue;
    dtypes[i] = fitted(recipe.is_mix ? mix.dtype_of(tensors[i]) : recipe.dtype, tensors[i].shape);
  }
  return dtypes;
}

}  // namespace loadstone::engine
