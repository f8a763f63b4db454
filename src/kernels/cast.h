#pragma once

#include <cstddef>

#include "loadstone/dtype.h"

namespace loadstone::kernels {

/// Converts `count` values, which fill whole blocks of the source dtype. Neither pointer need be
/// aligned, and the ranges do not overlap. Returns whether a finite value became Inf or NaN.
/// Throws `ValueOutOfRange`, naming the value and the dtype, if an integer dtype cannot hold one.
using CastKernel = bool (*)(const std::byte* in, std::byte* out, std::size_t count);

/// The fastest kernel for this CPU, or null if there is no such conversion. Cheap to call.
CastKernel find_cast(DType from, DType to);

/// The scalar reference, which every other kernel equals bit for bit. Null where `find_cast` is.
CastKernel find_reference_cast(DType from, DType to);

}  // namespace loadstone::kernels
