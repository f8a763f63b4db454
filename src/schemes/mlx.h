#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "schemes/scheme.h"

// What mlx-lm's layout of a model needs of MLX's weights. Such a weight is a `ScaledWeight`.

namespace loadstone::schemes {

inline constexpr std::string_view kMlx = "MLX";

/// Whether this type of `Checkpoint::quantize` is one of MLX's.
bool is_mlx_type(std::string_view type);
bool is_mlx_weight(const StepPtr& step);

/// One weight that has these along a new first axis. Null unless all are MLX's and packed alike.
StepPtr stacked_mlx_weights(const std::vector<StepPtr>& weights);
/// The weight at this index of the first axis.
StepPtr unstacked_mlx_weight(const StepPtr& stack, std::int64_t index);

/// Adds the weight under `name`, which ends in `weight`, and its parts beside it.
void add_mlx_weight(engine::Entries& entries, const std::string& name, const StepPtr& weight);

}  // namespace loadstone::schemes
