#pragma once

#include <memory>

#include "device/accelerator.h"
#include "device/cuda/driver.h"

namespace loadstone::device::cuda {

std::unique_ptr<Uploader> make_uploader(CUcontext context);

}  // namespace loadstone::device::cuda
