#pragma once

#include "kernels/cast.h"

namespace loadstone::kernels::ggml {

// From whole blocks to F32. Null for a dtype that has no blocks. The two agree bit for bit, apart
// from the sign of a NaN.

CastKernel find_decoder(DType dtype);
CastKernel find_reference_decoder(DType dtype);

}  // namespace loadstone::kernels::ggml
