#pragma once

#include "schemes/block_scales.h"

// What the schemes share that pack two FP4 codes into each U8 along the last axis, with the low
// nibble first. NVFP4 has an FP8 scale for every 16 values, and a global scale. MXFP4 has an
// exponent for every 32.

namespace loadstone::schemes {

inline constexpr std::int64_t kNvfp4Group = 16;
inline constexpr std::int64_t kMxfp4Group = 32;

/// Gives the layout one of these two modes.
Scaling fp4_layout(const ScaledWeight& weight, std::string_view nvfp4, std::string_view mxfp4);
/// `global` is what the global scale does to the others.
StepPtr decode_fp4(const StepPtr& weight, const Scaling& layout, Scale global);
/// As `Scheme::cut`. A unit is a block.
StepPtr cut_fp4(const StepPtr& weight, const Scaling& layout, std::size_t axis,
                const engine::Portion& portion);

}  // namespace loadstone::schemes
