#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "loadstone/dtype.h"

// Facts of MLX's quantised weights.

namespace loadstone::engine::mlx {

inline constexpr std::int64_t kWordBits = 32;

inline constexpr std::array kAffineBits{2, 3, 4, 5, 6, 8};
inline constexpr std::array<std::int64_t, 3> kAffineGroups{32, 64, 128};
inline constexpr int kDefaultBits = 4;
inline constexpr std::int64_t kDefaultGroup = 64;

/// A mode whose codes are floats, and whose scales are FP8 under the dtype U8.
struct FloatMode {
  std::string_view name;
  int bits;
  std::int64_t group;
  DType scales;
};

inline constexpr std::array<FloatMode, 3> kFloatModes{{{"mxfp4", 4, 32, DType::F8_E8M0},
                                                       {"nvfp4", 4, 16, DType::F8_E4M3},
                                                       {"mxfp8", 8, 32, DType::F8_E8M0}}};

/// nvfp4's global scale counts in the largest FP8 value times the largest FP4 value.
inline constexpr float kGlobalScaleUnit = 448 * 6;

}  // namespace loadstone::engine::mlx
