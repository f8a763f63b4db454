#pragma once

#include <cstddef>
#include <span>

#include "device/cuda/driver.h"
#include "kernels/copy.h"

namespace loadstone::device::cuda {

/// Queues the copy that `kernels::copy_strided` would make, from pinned memory to the device, as
/// few of the driver's copies as it can: runs, and rows of runs. The context is the thread's.
void upload_strided(const std::byte* in, std::byte* out, std::span<const kernels::CopyAxis> axes,
                    std::size_t unit_bytes, CUstream stream);

}  // namespace loadstone::device::cuda
