#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "engine/steps/step.h"

namespace loadstone::models {

class Hyperparameters;

/// One way in which a tensor's values differ in GGUF. Each has an inverse. Values in ggml's blocks
/// stay in them where whole blocks move, and are decoded to F32 otherwise.
struct Transform {
  enum class Kind : std::uint8_t {
    /// GGUF has each value plus 1.
    AddOne,
    /// GGUF has `-exp(value)`.
    NegateExponential,
    /// llama.cpp's rope for Llama pairs neighbouring rows, where transformers' pairs the two halves
    /// of a head. So in each head, GGUF has row `j` of the first half at `2j`, and of the second at
    /// `2j + 1`.
    InterleaveHeadHalves,
    /// The Hub has `groups` groups along an axis, each made of the same parts. GGUF has the first
    /// part of every group, then the second of every group, and so on.
    Regroup,
    /// GGUF has the shape `sizes`, which differs by axes of length 1 or divides the first axis.
    Reshape,
    /// Of the last two axes.
    Transpose,
    /// GGUF lacks the first `sizes` rows, which the model never reads. They come back as zeros.
    DropRows,
  };

  Kind kind;
  /// Formulas with commas between. For `Regroup`, the lengths of a group's parts.
  std::string_view sizes{};

  // For `Regroup`.
  std::string_view groups{};
  std::string_view repeats = "1";  ///< How many times a group has those parts.
  std::string_view start = "0";    ///< What comes before this along the axis stays in its place.
  std::size_t axis = 0;
};

using Transforms = std::vector<Transform>;

inline constexpr Transform kAddOne{Transform::Kind::AddOne};
inline constexpr Transform kNegateExponential{Transform::Kind::NegateExponential};
inline constexpr Transform kInterleaveHeadHalves{Transform::Kind::InterleaveHeadHalves};
inline constexpr Transform kTranspose{Transform::Kind::Transpose};
constexpr Transform reshape_to(std::string_view shape) { return {Transform::Kind::Reshape, shape}; }

/// Those that a module's bias follows, since they reorder its outputs.
Transforms of_bias(Transforms transforms);

/// Those that reorder a matrix's columns.
Transforms of_inputs(Transforms transforms);

/// The shape in GGUF of a tensor that has this one on the Hub.
Shape transformed_shape(Shape shape, const Transforms& transforms, const Hyperparameters& model);
/// `values` has the shape that the config gives it.
engine::StepPtr transformed(engine::StepPtr values, const Transforms& transforms,
                            const Hyperparameters& model);
/// The inverse. `shape` is the result's, and `values` has its `transformed_shape`.
engine::StepPtr untransformed(engine::StepPtr values, const Shape& shape,
                              std::span<const Transform> transforms, const Hyperparameters& model);

}  // namespace loadstone::models
