#pragma once

#include <memory>

#include "device/accelerator.h"
#include "device/cuda/link.h"

namespace loadstone::device::cuda {

std::unique_ptr<Uploader> make_uploader(std::shared_ptr<Link> link);

}  // namespace loadstone::device::cuda
