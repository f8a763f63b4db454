#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "device/region.h"
#include "io/file.h"
#include "loadstone/device.h"
#include "loadstone/memory.h"

namespace loadstone::device {

/// Throws if `needed` is above a `limit` that is not 0.
void check_memory_limit(std::uint64_t needed, std::uint64_t limit);

/// One uninitialised, 64-byte aligned buffer for each size. On the cpu they share huge pages, and
/// are still freed one by one. Refuses a total above `limit`, or if that is 0, above the available
/// memory.
std::vector<Buffer> allocate(std::span<const std::uint64_t> sizes, Device device,
                             std::uint64_t limit = 0);

/// One buffer for each piece, over a new copy-on-write mapping: what is written to them shows
/// nowhere else. None at all if the file cannot be mapped.
std::vector<Buffer> map(const io::File& file, std::span<const Piece> pieces);

}  // namespace loadstone::device
