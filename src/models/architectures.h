#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/settings.h"
#include "loadstone/checkpoint.h"

namespace loadstone::models {

/// One row of the table of architectures.
struct Architecture {
  std::string_view name;
  std::vector<std::string_view> model_types;
  /// What an entry of the config's `architectures` begins with.
  std::vector<std::string_view> class_prefixes;
  /// JSON: transformers' default for every key that it reads. It reads no other key.
  std::string_view defaults;
  bool qkv_bias = false;
  bool qk_norm = false;
  bool sandwich_norms = false;
  bool norms_add_one = false;
  bool scales_embedding = false;  ///< By the square root of the hidden size.
};

std::span<const Architecture> architectures();
/// Null if there is none of this name.
const Architecture* find_architecture(std::string_view name);

/// An architecture's name, or a `model_type` that is none's.
std::optional<std::string> architecture_in(const formats::Settings& config);
std::optional<std::string> architecture_of_tensors(const Checkpoint& checkpoint);

}  // namespace loadstone::models
