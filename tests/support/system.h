#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

#include "support/syscall_faults.h"

// What tests ask of the system, other than through the library. The folders beside this file
// implement it. Where a system cannot answer, the test is skipped from there on, and says why.

namespace loadstone::test {

/// `GTEST_SKIP` for a function that a test calls.
[[noreturn]] void skip_test(std::string_view reason);

/// Whether the library under test makes Linux's own calls, and not only those of POSIX.
bool uses_linux_calls();
void require_linux_calls();
/// Whether scripts/emulate runs this program.
bool is_emulated();

// Unix only

/// False on Windows.
bool is_unix();
void make_symlink(const std::filesystem::path& target, const std::filesystem::path& link);
void make_pipe(const std::filesystem::path& path);
/// Both return the old value, and on Windows do nothing.
unsigned set_umask(unsigned mask);
std::uint64_t set_descriptor_limit(std::uint64_t limit);
/// The status that `child` returns or exits with in a forked process, or -1 if a signal ends it.
int status_in_fork(const std::function<int()>& child);

// Linux only

std::ptrdiff_t open_descriptors();
/// How much of the range is in physical memory, in whole pages. What is not mapped counts as none.
std::int64_t resident_bytes(const std::byte* begin, std::size_t size);
bool is_direct_read(const Syscall& call);
bool opens_nameless_file(const Syscall& call);
bool can_read_directly(const std::filesystem::path& path);
std::int64_t cached_bytes(const std::filesystem::path& path);
/// Whether the file, from `offset` on, left the page cache.
bool evict(const std::filesystem::path& path, std::int64_t offset = 0);

}  // namespace loadstone::test
