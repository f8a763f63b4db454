#pragma once

#include <cstdint>

#include "loadstone/metadata.h"
#include "models/hyperparameters.h"

namespace loadstone::models::gguf {

/// The config as llama.cpp's keys. Throws if llama.cpp would compute something else from them.
Metadata config_metadata(const Hyperparameters& model);

/// What llama.cpp divides attention scores by the root of.
inline std::int64_t score_scalar(const Family& family, std::int64_t layers,
                                 std::int64_t hidden_size_per_head, std::int64_t head_dim) {
  return layers == family.llama_cpp.layers_scaled_by_hidden_size ? hidden_size_per_head : head_dim;
}

/// Whether this layer has a window, where one layer in `period` has none.
inline bool slides(std::int64_t layer, std::int64_t period) { return (layer + 1) % period != 0; }

}  // namespace loadstone::models::gguf
