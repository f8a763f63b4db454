#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/memory_counters.h"
#include "io/pages.h"
#include "loadstone/memory.h"

namespace loadstone::device {

/// A stretch of a file or of a region, in bytes. Never empty.
struct Piece {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

/// Makes one buffer of each piece, each with a lifetime of its own. A huge page goes back to the
/// system as soon as no buffer touches it, so a kept buffer holds less than two of them beyond its
/// own bytes. Pages go whole: freeing part of a huge page would not give its memory back.
std::vector<Buffer> share_out(io::Pages pages, std::span<const Piece> pieces, MemoryKind kind);

/// How many calls of `share_out` still have a buffer alive.
std::size_t regions_alive() noexcept;

}  // namespace loadstone::device
