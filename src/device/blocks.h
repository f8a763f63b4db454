#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "device/accelerator.h"
#include "loadstone/memory.h"

namespace loadstone::device {

/// One buffer on the device for each size, none of which is 0. A driver rounds a large allocation
/// up to 2 MiB and takes long over each, so neighbours share one, which goes with the last of them.
/// A buffer of less than 64 KiB shares at most 2 MiB, and any other at most 64 MiB.
std::vector<Buffer> allocate_in_blocks(const Accelerator& holder,
                                       std::span<const std::uint64_t> sizes);

}  // namespace loadstone::device
