#pragma once

#include "device/accelerator.h"

namespace loadstone::device::cuda {

/// Opens the driver and the device at the first call. Throws if either is missing.
const Accelerator& gpu(int index);

}  // namespace loadstone::device::cuda
