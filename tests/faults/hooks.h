#pragma once

#include <cstddef>
#include <cstdint>

// This program's own `operator new`, in every form, which zlib is made to use too. hooks.cpp also
// shows `SyscallFaults` more calls: fstat, madvise, munmap, opendir, readdir and pthread_create.

namespace loadstone::test {

/// Fails the allocations of any thread from the `first` to the `last`, counting from now and
/// from 1.
void fail_allocations(std::size_t first, std::size_t last);
/// Ends that, and says how many were asked for meanwhile.
std::size_t stop_failing_allocations();

std::int64_t live_heap_bytes();

}  // namespace loadstone::test
