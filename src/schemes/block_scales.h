#pragma once

#include <cstdint>

#include "schemes/scaled_weight.h"

// Steps that apply scales to numbers. They take and give F32, and serve any box.

namespace loadstone::schemes {

/// The scales in F32. Those that are stored as U8 stand for `byte_dtype`.
StepPtr scales_in_f32(const StepPtr& scales, DType byte_dtype = DType::F8_E8M0);
/// One F32 value, with no axes.
StepPtr constant_step(float value);
/// A copy of these bytes, as a tensor of one axis.
StepPtr bytes_step(std::string_view bytes, DType dtype = DType::U8);

/// How many blocks there are along each axis: at least one.
Shape block_counts(Shape shape, const Shape& block);

enum class Scale : std::uint8_t { Multiplies, Divides };

struct BlockScales {
  StepPtr scales;   ///< One for each block, in any shape and in any dtype of `scales_in_f32`.
  Shape block;      ///< A length for each axis.
  StepPtr zeros{};  ///< Null, or for each block a number that is subtracted first.
  Scale how = Scale::Multiplies;  ///< There are no `zeros` if it divides.
};
StepPtr scaled_step(const StepPtr& values, const BlockScales& scales);

/// Whether a part has one value, or one for each matrix of a stack of this shape.
bool is_per_matrix(const Shape& part, const Shape& values);
/// `scaled_step` for such scales. If they are null, it gives `values`.
StepPtr scaled_per_matrix_step(const StepPtr& values, const StepPtr& scales, Scale how);

/// `(value - zero) * scale` for a matrix, where `indices` gives each column's group. `scales`, and
/// `zeros` unless that is null, are [rows, groups]. An index of no group is an error at delivery.
StepPtr scaled_by_index_step(const StepPtr& values, const StepPtr& scales, const StepPtr& zeros,
                             const StepPtr& indices);

}  // namespace loadstone::schemes
