#pragma once

#include <loadstone/loadstone.h>

#include <cstdint>
#include <map>
#include <vector>

namespace decode {

/// What takes the place of a layer's MLP in a mixture of experts.
struct Experts {
  loadstone::models::Linear router;
  std::vector<loadstone::models::Mlp> mlps;
  std::int64_t per_token = 0;
  bool normalizes_chosen = false;  ///< Whether the chosen experts' weights are made to add up to 1.
};

/// The weights that the forward pass reads. A layer that is in `experts` has no MLP in `decoder`.
struct Model {
  loadstone::models::Decoder decoder;
  std::map<std::size_t, Experts> experts{};
};

/// Loads Qwen3-MoE, which `load_decoder` does not, from a folder or a GGUF file.
Model load_mixture(const loadstone::Input& input, const loadstone::LoadOptions& options);

}  // namespace decode
