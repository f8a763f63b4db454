#pragma once

#include <cstddef>
#include <functional>

#include "io/remote_source.h"

namespace loadstone::remote {

/// Calls `prepare(i)` for each `i` below `count`, on up to `threads` threads, while this one passes
/// on the notices of their waits. A failure ends it in silence: the work that was being prepared
/// for meets that failure again, and reports it. A stop throws `Cancelled`.
void overlap(std::size_t count, const std::function<void(std::size_t)>& prepare,
             unsigned threads = io::kConnections);

}  // namespace loadstone::remote
