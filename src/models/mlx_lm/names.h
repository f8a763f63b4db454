#pragma once

#include <algorithm>
#include <string>

#include "models/module_names.h"
#include "schemes/scheme.h"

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

/// The first expert of the stack that a tensor of this bare name belongs to.
inline std::optional<Slot> mlx_lm_stack_slot(const Family& family, std::string_view bare) {
  for (const TensorRow& row : family.tensors) {
    if (!row.is_per_expert()) continue;
    if (const auto layer = layer_named(mlx_lm_stack_module(family, row), schemes::module_of(bare)))
      return Slot{&row, *layer, 0};
  }
  return std::nullopt;
}

inline bool has_mlx_lm_layers(const Family& family, std::string_view bare) {
  return !family.mlx_lm.layers.empty() && bare.starts_with(std::string(family.mlx_lm.layers) + '.');
}

/// What comes before the names of a text-only model.
inline std::string mlx_lm_text_prefix(const Hyperparameters& sizes) {
  return sizes.is_multimodal() || sizes.family().mlx_lm.needs_text_config ? "language_model." : "";
}

/// mlx-lm's whole name for a module of this slot. `pattern` is in the manner of `TensorRow::hub`.
inline std::string mlx_lm_module(const Hyperparameters& sizes, std::string pattern,
                                 const Slot& slot) {
  const InMlxLm& mlx_lm = sizes.family().mlx_lm;
  if (!mlx_lm.layers.empty() && slot.layer >= 0)
    pattern.replace(0, hub_layers(sizes.family()).size() - 1, mlx_lm.layers);
  const bool is_in_body = !slot.row->is_head || mlx_lm.has_head_in_body;
  return mlx_lm_text_prefix(sizes) +
         ModuleNames::usual(is_in_body ? mlx_lm.body_prefix : "").in_body(pattern, slot.layer);
}

inline bool is_convolution(const TensorRow& row) { return std::ranges::count(row.shape, ',') == 2; }

inline bool is_shifted_in_mlx_lm(const Family& family, const TensorRow& row) {
  return family.mlx_lm.shifts_norms &&
         std::ranges::count(row.transforms, Transform::Kind::AddOne, &Transform::kind) != 0;
}

}  // namespace loadstone::models
