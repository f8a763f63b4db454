#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/settings.h"
#include "loadstone/checkpoint.h"

namespace loadstone::models {

/// What llama.cpp's version of an architecture does, which no key of a GGUF file changes.
struct InLlamaCpp {
  bool pairs_neighbours = false;  ///< Its rope does, so the rows of q and k are reordered.
  bool has_rope_divisors = false;
  bool has_any_bias = false;  ///< Otherwise only those that every model of the architecture has.
  bool heads_fill_hidden_size = false;
  /// One layer in so many is full, unless the file says otherwise. If 0, no layer can slide.
  std::int64_t window_period = 0;
  /// A model of so many layers scales its scores by the hidden size per head, not by `head_dim`.
  std::int64_t layers_scaled_by_hidden_size = 0;
};

/// One row of the table of architectures.
struct Architecture {
  std::string_view name;
  std::vector<std::string_view> model_types;  ///< The last is that of the text model alone.
  std::string_view causal_class;
  /// What an entry of the config's `architectures` begins with.
  std::vector<std::string_view> class_prefixes;
  /// JSON: transformers' default for every key that it reads. It reads no other key.
  std::string_view defaults;
  bool qkv_bias = false;
  bool qk_norm = false;
  bool sandwich_norms = false;
  bool norms_add_one = false;
  bool scales_embedding = false;  ///< By the square root of the hidden size.
  InLlamaCpp llama_cpp{};
};

std::span<const Architecture> architectures();
/// Null if there is none of this name.
const Architecture* find_architecture(std::string_view name);
/// `gemma3, qwen3, qwen2, llama`, for messages.
std::string architecture_names();

/// An architecture's name, or a `model_type` that is none's.
std::optional<std::string> architecture_in(const formats::Settings& config);
std::optional<std::string> architecture_of_tensors(const Checkpoint& checkpoint);

}  // namespace loadstone::models
