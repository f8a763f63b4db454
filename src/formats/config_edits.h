#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "loadstone/checkpoint.h"
#include "loadstone/dtype.h"

// Changes that keep a model's config true.

namespace loadstone::formats {

/// The head is no longer the embedding. A multimodal model says so in its text part too.
std::string config_untied(const SideFile& config);

/// A multimodal model has the size in its text part, and may repeat it at the top.
std::string config_with_vocabulary_size(const SideFile& config, std::int64_t size);

/// Edits the text and does not parse it, so the rest stays as it is.
std::string config_with_dtype(std::string config, DType dtype);

std::string config_without_quantization(const SideFile& config);

/// Adds to the modules that the config's quantisation leaves alone.
std::string config_with_plain_modules(const SideFile& config, std::span<const std::string> modules);

struct MlxLayer {
  std::string module;
  Scaling scaling;
  bool has_global_scale = false;
};

/// Describes these quantised layers and no others, and spells the rope as mlx-lm reads it.
std::string config_for_mlx(const SideFile& config, std::span<const MlxLayer> layers);

}  // namespace loadstone::formats
