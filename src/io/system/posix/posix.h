#pragma once

#include <cerrno>

#include "io/system/system.h"

// What the Unix systems' files share.

namespace loadstone::io::system {

inline int descriptor_of(Handle handle) { return static_cast<int>(handle); }

/// Makes a call that gives -1 on failure, again while a signal interrupts it.
template <class Call>
auto uninterrupted(Call call) {
  auto result = call();
  while (result == -1 && errno == EINTR) result = call();
  return result;
}

/// Close-on-exec. A new file gets mode 0666 less the umask.
Handle open_with_flags(const Path& path, int flags);
/// Closes a descriptor whose use has failed, keeps `errno`, and gives `kNoHandle`.
Handle abandon(Handle file) noexcept;

// Each system defines these two.
bool bypass_page_cache(int descriptor);
void expect_sequential_reads(int descriptor);

}  // namespace loadstone::io::system
