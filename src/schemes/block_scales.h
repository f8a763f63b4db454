#pragma once

#include "schemes/scaled_weight.h"

// What the schemes share whose scales each cover a block of values.

namespace loadstone::schemes {

/// The scales in F32. Those that are stored as U8 stand for `byte_dtype`.
StepPtr scales_in_f32(const StepPtr& scales, DType byte_dtype = DType::F8_E8M0);

/// F32 values, each times the scale of its block and divided by `unit`. `block` has a length for
/// each axis.
StepPtr multiplied_step(const StepPtr& values, const StepPtr& scales, Shape block, float unit = 1);

/// The portion, counted in units of which `times` make `per` of its own. A last unit that is cut
/// short counts as one.
engine::Portion in_units(engine::Portion portion, std::int64_t times, std::int64_t per);

/// As `Scheme::cut`. `codes` is the portion of the stored codes. If `scales_are_shared`, one scale
/// covers the whole axis, and so any part of it.
StepPtr cut_with_scales(const StepPtr& weight, const Scaling& layout, std::size_t axis,
                        const engine::Portion& values, const engine::Portion& codes,
                        bool scales_are_shared);

}  // namespace loadstone::schemes
