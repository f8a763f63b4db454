#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "models/model.h"

namespace loadstone::models {

/// What the tensors that do one job in every layer have in common.
struct Role {
  /// What their names have before the layer's number, such as `model.layers`, or `layers` if they
  /// begin with it. Empty outside the layers. An encoder and a decoder are two such lists.
  std::string layer_list{};
  /// From the family's table, such as `q_proj`. If that lacks the tensor, the rest of its module's
  /// name, with `*` for any further number.
  std::string name{};
  /// The coarse part of the model that they are in: `self_attn`, `experts`, a pipeline's `unet`.
  std::string component{};
};

struct RoleAndLayer {
  std::uint32_t role = 0;  ///< An index into `Roles::all`.
  int layer = -1;          ///< If the tensor is in none, -1.
};

/// Gives every tensor of any checkpoint a role and a layer, so that figures can be summed by them.
/// A module's weight, bias and scales have one role.
struct Roles {
  explicit Roles(const Model& model);

  const Role& of(std::size_t tensor) const { return all[places[tensor].role]; }

  /// List by list, and within each in the order of the family's table, or else by name.
  std::vector<Role> all;
  std::vector<RoleAndLayer> places;  ///< For each tensor of the checkpoint.
};

}  // namespace loadstone::models
