#pragma once

#include <algorithm>
#include <string>

#include "models/family.h"

// What both directions need to know of mlx-lm's layout.

namespace loadstone::models {

/// mlx-lm's module for the stack of a row's experts, in the manner of `TensorRow::hub`.
inline std::string mlx_lm_stack_module(const Family& family, const TensorRow& row) {
  return std::string(family.mlx_lm.experts)
      .append(".")
      .append(row.role.substr(row.role.find('_') + 1));  // `gate_proj`, of `expert_gate_proj`.
}

/// The Hub's name for the list of layers, with its dot.
inline std::string_view hub_layers(const Family& family) {
  const std::string_view hub = std::ranges::find_if(family.tensors, &TensorRow::is_per_layer)->hub;
  return hub.substr(0, hub.find('{'));
}

inline bool is_convolution(const TensorRow& row) { return std::ranges::count(row.shape, ',') == 2; }

inline bool is_shifted_in_mlx_lm(const Family& family, const TensorRow& row) {
  return family.mlx_lm.shifts_norms &&
         std::ranges::count(row.transforms, Transform::Kind::AddOne, &Transform::kind) != 0;
}

}  // namespace loadstone::models
