#pragma once

#include <cstdint>
#include <string>

#include "engine/catalog.h"
#include "loadstone/checkpoint.h"
#include "loadstone/dtype.h"
#include "models/family.h"

// The changes that views and saves make to a model's config. Each gives the new text.

namespace loadstone::models {

/// The head is no longer the embedding. A multimodal model says so in its text part too.
std::string config_untied(const SideFile& config);

/// A multimodal model has the size in its text part, and may repeat it at the top.
std::string config_with_vocabulary_size(const SideFile& config, std::int64_t size);

/// The class scores a whole text, with so many labels.
std::string config_of_classifier(const SideFile& config, const Family& family, std::int64_t labels);

/// Describes the checkpoint's quantisation as it is now. mlx-lm, which reads such configs, knows
/// only a key's first spelling, so that is added where the config has the other.
std::string config_with_quantization(const SideFile& config, const engine::Catalog& catalog);

/// Changes each floating-point dtype that it names, and leaves the rest of the text as it is.
std::string config_with_dtype(std::string_view config, DType dtype);

}  // namespace loadstone::models
