#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

// What the machine and a container allow, read from `proc/` and `sys/fs/cgroup/` under `root`.

namespace loadstone::io::system {

std::optional<unsigned> cpu_quota_under(const std::filesystem::path& root);
std::optional<std::uint64_t> available_memory_under(const std::filesystem::path& root);

}  // namespace loadstone::io::system
