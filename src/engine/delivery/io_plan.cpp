#include "engine/delivery/io_plan.h"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "device/accelerator.h"
#include "io/machine.h"
#include "io/remote_source.h"

namespace loadstone::engine {
namespace {

/// A disk needs this many reads in flight, however few the cores.
constexpr unsigned kDiskDepth = 16;
/// Below this the kernel's read-ahead does as well, and serves the next small read too.
constexpr std::uint64_t kLeastDiskBytes = 16 * kMiB;
constexpr std::size_t kAllBuffersBytes = 32 * kMiB;
/// Enough to fill any bus, while each holds a slab.
constexpr unsigned kMostUploadingThreads = 32;

struct Demand {
  std::uint64_t begin = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t end = 0;
  std::uint64_t dense_bytes = 0;
};

std::unordered_set<const Source*> all_files(const Catalog& catalog) {
  std::unordered_set<const Source*> files;
  for (const auto& source : catalog.origin().description.sources) {
    if (dynamic_cast<const io::File*>(source.get()) != nullptr) files.insert(source.get());
  }
  return files;
}

/// The rule, and the figures behind it, are in docs/performance.md.
io::DiskFiles find_uncached(const Catalog& catalog, const LoadOptions& options,
                            std::uint64_t output_bytes) {
  std::unordered_map<const Source*, Demand> demands;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    if (catalog.info(i).bytes == 0 || catalog.info(i).dtype == DType::Unknown) continue;
    const std::optional<Extent> extent = catalog.step(i)->extent(whole(catalog.step(i)->shape()));
    if (!extent || !extent->dense) continue;
    Demand& demand = demands[extent->source];
    demand.begin = std::min(demand.begin, extent->offset);
    demand.end = std::max(demand.end, extent->offset + extent->size);
    demand.dense_bytes += extent->size;
  }
  io::DiskFiles files;
  std::uint64_t needed = output_bytes;
  for (const auto& [source, demand] : demands) {
    const auto* file = dynamic_cast<const io::File*>(source);
    if (file != nullptr && demand.dense_bytes >= kLeastDiskBytes &&
        !file->is_mostly_cached(demand.begin, demand.end - demand.begin)) {
      files.buffered.insert(source);
      needed += demand.dense_bytes;
    }
  }
  if (options.io == IoMode::Auto && !files.buffered.empty() &&
      needed > (options.memory_limit != 0 ? options.memory_limit
                                          : io::available_memory().value_or(needed))) {
    std::swap(files.direct, files.buffered);
  }
  return files;
}

}  // namespace

IoPlan plan_io(const Catalog& catalog, const LoadOptions& options) {
  const bool uploads = options.device.kind != DeviceKind::Cpu;
  IoPlan plan;
  plan.uploads = uploads;
  for (const TensorInfo& info : catalog.entries().infos) plan.total_bytes += info.bytes;
  if (options.io == IoMode::Direct) {
    plan.disk_files.direct = all_files(catalog);
  } else if (options.io != IoMode::Map && plan.total_bytes >= kLeastDiskBytes / 8) {
    // An eighth, because the output may be that much narrower than what is read.
    plan.disk_files = find_uncached(catalog, options, uploads ? 0 : plan.total_bytes);
  }
  const bool uses_disk = !plan.disk_files.direct.empty() || !plan.disk_files.buffered.empty();
  plan.is_remote = std::ranges::any_of(
      catalog.origin().description.sources,
      [](const auto& source) { return io::RemoteSource::of(*source) != nullptr; });
  if (options.threads != 0) {
    plan.threads = options.threads;
  } else if (plan.is_remote) {
    plan.threads = io::kConnections;
  } else if (plan.total_bytes > kCacheTileBytes) {
    plan.threads = std::max(io::usable_cpus(), uses_disk ? kDiskDepth : 1);
    if (uploads) plan.threads = std::min(plan.threads, kMostUploadingThreads);
  }
  plan.task_bytes = uploads || plan.is_remote
                        ? device::kSlabBytes
                        : std::clamp(kAllBuffersBytes / plan.threads, kCacheTileBytes, kHugePage);
  return plan;
}

}  // namespace loadstone::engine
