#include "kernels/cast.h"

namespace loadstone::kernels {

CastKernel find_cast(DType from, DType to) { return find_reference_cast(from, to); }

}  // namespace loadstone::kernels
