#pragma once

#include <cstddef>
#include <optional>

#include "device/accelerator.h"
#include "engine/steps/tiling.h"

// Boxes whose stored bytes cross the link as they are, and which the device then converts.

namespace loadstone::engine {

/// Cuts the box into row-major tiles, each with a slab's worth of stored bytes and scales. Nothing
/// if the host has to convert it. `out` is where on the device its values go.
std::optional<Tiling> device_conversion_tiling(const Step& step, const Box& box,
                                               const std::byte* out);

/// Fills the slab for one of those tiles, and starts its conversion. `tag` is as in
/// `Slab::convert`.
void convert_on_device(const Step& step, const Box& tile, std::byte* out, device::Slab& slab,
                       std::size_t tag, Worker& worker);

}  // namespace loadstone::engine
