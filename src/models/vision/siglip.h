#pragma once

#include "models/vision/shared_rows.h"

// SigLIP's encoder, which Gemma 3 and SmolVLM have.

namespace loadstone::models::vision {

inline constexpr std::string_view kPatchesPerSide = "patches_per_side";
/// The projector makes one token of a square of patches with so many to a side.
inline constexpr std::string_view kScaleFactorInGguf = "projector.scale_factor";

/// Each of `own` replaces its namesake, or is added.
KeyRows siglip_keys(const KeyRows& own);
TensorRows siglip_rows(const TensorRows& projector);

}  // namespace loadstone::models::vision
