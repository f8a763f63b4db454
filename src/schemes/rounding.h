#pragma once

#include <cstdint>
#include <vector>

#include "schemes/scheme.h"

// Steps that quantise a matrix with no calibration: each block's scale follows from its largest
// magnitude, and each value gets the nearest code. They serve any box. NaN or Inf is an error at
// delivery.

namespace loadstone::schemes {

enum class CodeType : std::uint8_t {
  Fp8,   ///< F8_E4M3.
  Int4,  ///< Eight in each I32, with the lowest bits first.
  Fp4,   ///< Two in each U8, with the low nibble first.
};

struct Rounding {
  CodeType codes = CodeType::Fp8;
  Shape block{};  ///< If it is of one row, rows hold whole ones. FP4 has blocks of 1 by 16.
  DType scales = DType::F32;  ///< The codes are chosen for the scales as they are in this dtype.
  StepPtr global_scale{};  ///< For FP4: the one F32 value by which the stored scales are divided.
};

struct RoundedMatrix {
  StepPtr codes;
  StepPtr scales;
};

/// `values` is F32, and not empty.
RoundedMatrix rounded_matrix(const StepPtr& values, const Rounding& how);

/// The `Rounding::global_scale` of FP4 codes with FP8 scales, for F32 matrices that share it.
StepPtr shared_global_scale(const std::vector<StepPtr>& matrices);

}  // namespace loadstone::schemes
