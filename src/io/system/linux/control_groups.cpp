#include "io/system/linux/control_groups.h"

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "core/align.h"

namespace loadstone::io::system {
namespace {

namespace fs = std::filesystem;

/// The number at the start of the file, or after the word `key`. Nothing for `max` or `-1`.
std::optional<std::uint64_t> number_in(const fs::path& file, std::string_view key = {}) {
  std::ifstream in(file);
  for (std::string word; !key.empty() && in >> word && word != key;) {
  }
  std::int64_t number = 0;
  if (in >> number && number >= 0) return number;
  return std::nullopt;
}

/// The folders of this process's control group and its ancestors, in either version's tree.
std::vector<fs::path> control_groups(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> groups;
  std::ifstream in(root / "proc/self/cgroup");
  for (std::string id, names, group;
       std::getline(in, id, ':') && std::getline(in, names, ':') && std::getline(in, group);) {
    if (!names.empty() && ("," + names + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    groups.push_back(root / "sys/fs/cgroup" / (names.empty() ? "" : controller));
    for (const fs::path& step : fs::path(group).relative_path()) {
      groups.push_back(groups.back() / step);
    }
  }
  return groups;
}

std::optional<std::uint64_t> memory_left_in(const fs::path& group, std::uint64_t free_swap) {
  const bool v2 = number_in(group / "memory.current").has_value();
  const auto limit = number_in(group / (v2 ? "memory.max" : "memory.limit_in_bytes"));
  const auto usage = number_in(group / (v2 ? "memory.current" : "memory.usage_in_bytes"));
  if (!limit || !usage) return std::nullopt;
  std::uint64_t cache = 0;
  for (const std::string list : {"active_file", "inactive_file"}) {
    cache += number_in(group / "memory.stat", v2 ? list : "total_" + list).value_or(0);
  }
  const std::uint64_t held = *usage - std::min(*usage, cache);
  std::uint64_t swap = free_swap;
  if (const auto most = number_in(group / "memory.swap.max")) {
    const std::uint64_t used = number_in(group / "memory.swap.current").value_or(0);
    swap = std::min(swap, *most - std::min(*most, used));
  }
  return *limit - std::min(*limit, held) + swap;
}

}  // namespace

std::optional<unsigned> cpu_quota_under(const fs::path& root) {
  std::optional<unsigned> least;
  for (const fs::path& group : control_groups(root, "cpu")) {
    std::uint64_t quota = 0;
    std::uint64_t period = 0;
    if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
      quota = number_in(group / "cpu.cfs_quota_us").value_or(0);
      period = number_in(group / "cpu.cfs_period_us").value_or(0);
    }
    if (quota == 0 || period == 0) continue;
    const auto cpus = static_cast<unsigned>(divide_up(quota, period));
    least = std::min(cpus, least.value_or(cpus));
  }
  return least;
}

std::optional<std::uint64_t> available_memory_under(const fs::path& root) {
  const auto free_kib = number_in(root / "proc/meminfo", "MemAvailable:");
  if (!free_kib) return std::nullopt;
  const std::uint64_t swap = number_in(root / "proc/meminfo", "SwapFree:").value_or(0) * kKiB;
  std::uint64_t available = *free_kib * kKiB + swap;
  for (const fs::path& group : control_groups(root, "memory")) {
    available = std::min(available, memory_left_in(group, swap).value_or(available));
  }
  return available;
}

}  // namespace loadstone::io::system
