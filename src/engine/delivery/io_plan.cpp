#include "engine/delivery/io_plan.h"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "io/machine.h"

namespace loadstone::engine {
namespace {

/// A disk needs this many reads in flight, however few the cores.
constexpr unsigned kDirectDepth = 16;
/// Below this the kernel's read-ahead does as well, and serves the next small read too.
constexpr std::uint64_t kLeastDirectBytes = 16 * kMiB;
constexpr std::size_t kAllBuffersBytes = 32 * kMiB;

struct Demand {
  std::uint64_t begin = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t end = 0;
  std::uint64_t dense_bytes = 0;
};

io::DirectFiles choose_direct_files(const Catalog& catalog, IoMode mode) {
  io::DirectFiles direct;
  if (mode == IoMode::Direct) {
    for (const auto& source : catalog.origin().description.sources) {
      if (dynamic_cast<const io::File*>(source.get()) != nullptr) direct.insert(source.get());
    }
    return direct;
  }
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
  for (const auto& [source, demand] : demands) {
    const auto* file = dynamic_cast<const io::File*>(source);
    if (file != nullptr && demand.dense_bytes >= kLeastDirectBytes &&
        !file->is_mostly_cached(demand.begin, demand.end - demand.begin)) {
      direct.insert(source);
    }
  }
  return direct;
}

}  // namespace

IoPlan plan_io(const Catalog& catalog, const LoadOptions& options) {
  IoPlan plan;
  for (const TensorInfo& info : catalog.entries().infos) plan.total_bytes += info.bytes;
  // An eighth, because the output may be that much narrower than what is read.
  if (options.io == IoMode::Direct ||
      (options.io == IoMode::Auto && plan.total_bytes >= kLeastDirectBytes / 8)) {
    plan.direct_files = choose_direct_files(catalog, options.io);
  }
  if (options.threads != 0) {
    plan.threads = options.threads;
  } else if (plan.total_bytes > kCacheTileBytes) {
    plan.threads = std::max(io::usable_cpus(), plan.direct_files.empty() ? 1 : kDirectDepth);
  }
  plan.task_bytes = std::clamp(kAllBuffersBytes / plan.threads, kCacheTileBytes, kHugePage);
  return plan;
}

}  // namespace loadstone::engine
