#pragma once

#include <vector>

#include "engine/steps/step.h"

// Takes weights apart and puts them together. Values in ggml's blocks stay in them where whole
// blocks move, and are decoded to F32 otherwise. The shapes have been checked.

namespace loadstone::models {

engine::StepPtr piece_of(const engine::StepPtr& values, std::size_t axis, const Range& range);
/// If the dtypes differ, the result is F32.
engine::StepPtr joined(std::vector<engine::StepPtr> pieces, std::size_t axis);

/// The tensor at this index of the first axis.
engine::StepPtr unstacked(const engine::StepPtr& stack, std::int64_t index);
/// Along a new first axis, and otherwise as `joined`.
engine::StepPtr stacked(std::vector<engine::StepPtr> tensors);

/// Rows of the two in turn, beginning with the first's.
engine::StepPtr with_rows_alternating(const engine::StepPtr& first, const engine::StepPtr& second);
/// Within each group of `group` rows, the two halves take turns. `separated` is the inverse.
engine::StepPtr with_halves_interleaved(const engine::StepPtr& values, std::int64_t group);
engine::StepPtr with_halves_separated(const engine::StepPtr& values, std::int64_t group);

/// With the last two axes swapped.
engine::StepPtr transposed(const engine::StepPtr& values);
/// Rows of zeros, for a matrix like this one.
engine::StepPtr zero_rows(const engine::Step& matrix, std::int64_t count);

}  // namespace loadstone::models
