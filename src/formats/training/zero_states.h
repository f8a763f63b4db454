#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "formats/training/joiner.h"

// What the weights need of DeepSpeed's two kinds of file.

namespace loadstone::formats::training {

struct StoredArray {
  TensorInfo info;
  Layout layout;
};

using NamedShapes = std::vector<std::pair<std::string, Shape>>;

/// A `*_model_states.pt`.
struct ZeroModelStates {
  /// The state dict in the dtype of training. Under stage 3, its parameters are empty.
  std::vector<StoredArray> module{};
  std::set<std::string> buffers{};
  std::vector<NamedShapes> groups{};  ///< The trained parameters, by the optimizer's groups.
  NamedShapes frozen{};
  std::map<std::string, StoredArray> frozen_fragments{};
  std::map<std::string, std::string> shared{};  ///< From a tied name to the one that is stored.
  std::deque<std::string> skipped{};            ///< As `Header::skipped`.
};

/// A `*_optim_states.pt`, which has one rank's part of the trained parameters, in F32.
struct ZeroOptimizerStates {
  /// Stage 3 cuts each parameter by itself. Stages 1 and 2 cut each group, laid end to end.
  bool cuts_each_parameter = false;
  std::uint64_t ranks = 0;
  std::vector<StoredArray> partitions;  ///< Each has one axis.
  std::vector<Shape> paddings;          ///< After each parameter of each group. May be empty.
};

// Both have the joiner compare their counts of steps with the other ranks'.

ZeroModelStates read_zero_model_states(Joiner& joiner, const std::string& name);
ZeroOptimizerStates read_zero_optimizer_states(Joiner& joiner, const std::string& name);

}  // namespace loadstone::formats::training
