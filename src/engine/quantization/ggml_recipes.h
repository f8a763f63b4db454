#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "loadstone/metadata.h"
#include "loadstone/tensor_info.h"

namespace loadstone::engine {

/// A way to quantise a model into ggml's blocks.
struct GgmlRecipe {
  std::string_view name;
  DType dtype;
  std::uint32_t file_type;  ///< llama.cpp's number for it.
  bool is_mix = false;      ///< The weights that matter most get more bits.
};

std::span<const GgmlRecipe> ggml_recipes();

/// The dtype of each tensor, as llama-quantize chooses it, or nothing for one that stays.
std::vector<std::optional<DType>> choose_dtypes(const GgmlRecipe& recipe,
                                                std::span<const TensorInfo> tensors,
                                                const Metadata& metadata);

}  // namespace loadstone::engine
