#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "device/region.h"
#include "io/file.h"
#include "loadstone/device.h"
#include "loadstone/memory.h"

namespace loadstone::device {

/// A limit for memory whose total has been checked already.
inline constexpr std::uint64_t kNoLimit = std::numeric_limits<std::uint64_t>::max();

/// Throws if `needed` is above `limit`, or if that is 0, above what the device has available.
void require_room(std::uint64_t needed, Device device, std::uint64_t limit);

/// One uninitialised, 64-byte aligned buffer for each size, after `require_room` for their total.
/// On the cpu they share huge pages, and are still freed one by one. For other devices, see
/// `allocate_in_blocks`. `for_direct_reads`, if given, is set to the buffers' pages after their
/// `wipe_on_fork`. It stays empty where that fails, or they have no pages of their own.
/// `is_page_aligned` is `LoadOptions::page_aligned`.
std::vector<Buffer> allocate(std::span<const std::uint64_t> sizes, Device device,
                             std::uint64_t limit = 0,
                             std::span<std::byte>* for_direct_reads = nullptr,
                             bool is_page_aligned = false);

/// One buffer for each piece, over a new copy-on-write mapping: what is written to them shows
/// nowhere else. None at all if the file cannot be mapped.
std::vector<Buffer> map(const io::File& file, std::span<const Piece> pieces);

}  // namespace loadstone::device
