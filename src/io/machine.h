#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>

namespace loadstone::io {

/// How many threads can run at once, by the affinity mask and the container's quota.
unsigned usable_cpus();

/// Bytes that this process can still take, by the machine's and the container's accounts. Page
/// cache counts as free. Nothing where the system does not say.
std::optional<std::uint64_t> available_memory();

/// What the two above read from `proc/` and `sys/fs/cgroup/` under `root`.
std::optional<unsigned> cpu_quota(const std::filesystem::path& root);
std::optional<std::uint64_t> available_memory(const std::filesystem::path& root);

/// How many files the process may have open.
std::uint64_t descriptor_limit();

/// How many more threads the limit on address space leaves room for.
std::uint64_t room_for_threads();

/// The first of these environment variables that is set and not empty.
std::optional<std::string> variable(std::initializer_list<const char*> names);

/// One reading of two clocks, each from a start of its own.
struct ThreadTimes {
  std::chrono::nanoseconds wall{};
  std::chrono::nanoseconds cpu{};  ///< How long the calling thread has run on a processor.
};
ThreadTimes thread_times();

/// Differs in a forked child.
std::int64_t process_id();

}  // namespace loadstone::io
