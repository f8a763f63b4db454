#pragma once

#include <new>
#include <string_view>

#include "core/messages.h"

namespace loadstone::formats {

/// Runs `work`, which reads the headers of `place`. A file within every limit may still need more
/// memory than the process is allowed, and that becomes an `Error` that names it.
template <class Work>
auto within_memory(std::string_view place, Work work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::OutOfMemory, "{}: there is no memory to hold what it describes", place);
  }
}

}  // namespace loadstone::formats
