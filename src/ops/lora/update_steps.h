#pragma once

#include <cstdint>

#include "engine/steps/step.h"

// The steps that adapt a matrix. All of them, and all their inputs, are F32 and have values.

namespace loadstone::lora {

using engine::StepPtr;

/// What DoRA gives a length to.
enum class Lines : std::uint8_t { Rows, Columns };

/// `matrix + scale * left * right`. While it is being delivered, `right` is in memory, once.
StepPtr added_product_step(const StepPtr& matrix, StepPtr left, StepPtr right, float scale);

/// For each line, what it is multiplied by to get its length in `lengths`; 0 for a line of zeros.
StepPtr length_factors_step(const StepPtr& matrix, StepPtr lengths, Lines lines);

/// Each line of the matrix times its factor.
StepPtr with_factors_step(const StepPtr& matrix, StepPtr factors, Lines lines);

/// The matrix times its own length factors. Columns take a first pass over the whole matrix.
StepPtr with_lengths_step(const StepPtr& matrix, StepPtr lengths, Lines lines);

/// For `in_pieces`: whole rows of the box, as many as the cache holds if each takes `width` values.
std::int64_t in_cached_rows(const Box& box, std::int64_t width);

}  // namespace loadstone::lora
