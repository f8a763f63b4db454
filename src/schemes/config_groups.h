#pragma once

#include <vector>

#include "schemes/scaled_weight.h"

// The config's `config_groups`, in compressed-tensors' spelling, which ModelOpt has too. Each group
// says how some layers are quantised. Which layers those are takes the model's classes and Python's
// regular expressions to tell, so a weight is held against all the groups, and has to fit one.

namespace loadstone::schemes {

inline constexpr std::string_view kCompressedTensors = "compressed-tensors";

/// The blocks of the last axes that the config gives its weights, in either those groups or
/// transformers' `weight_block_size`.
std::vector<Shape> declared_blocks(const ScaledWeight& weight);

/// Whether some group has weights of so many bits.
bool declares_bits(const ScaledWeight& weight, int bits);

/// In a model that declares compressed-tensors, throws unless a group describes the weight, or if
/// the model computes more than its weights say.
void require_described(const ScaledWeight& weight, const Scaling& layout, bool are_floats);

}  // namespace loadstone::schemes
