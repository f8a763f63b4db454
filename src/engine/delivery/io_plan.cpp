#include "engine/delivery/io_plan.h"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "device/accelerator.h"
#include "io/remote_source.h"
#include "io/system/system.h"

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

/// Calls `visit` for each stored tensor from which the tensor at `index` is made.
template <class Visit>
void for_each_stored(const Catalog& catalog, std::size_t index, Visit visit) {
  if (catalog.info(index).bytes == 0 || catalog.info(index).dtype == DType::Unknown) return;
  const auto visit_if_stored = [&visit](const StepPtr& step) {
    if (step->source() != nullptr && std::ranges::count(step->shape(), 0) == 0) visit(*step);
  };
  const StepPtr& step = catalog.step(index);
  step->inputs().empty() ? visit_if_stored(step) : for_each_step(step, visit_if_stored);
}

/// All that a delivery reads: the checkpoint's own sources, and others such as an adapter's.
std::unordered_set<const Source*> sources_of(const Catalog& catalog) {
  std::unordered_set<const Source*> sources;
  for (const auto& source : catalog.origin().description.sources) sources.insert(source.get());
  const Source* last = nullptr;  // Neighbours mostly share a source, which spares the lookup.
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    if (catalog.info(i).location) continue;
    for_each_stored(catalog, i, [&](const Step& stored) {
      if (stored.source() != last) sources.insert(last = stored.source());
    });
  }
  return sources;
}

std::unordered_map<const Source*, Demand> demands_of(const Catalog& catalog) {
  std::unordered_map<const Source*, Demand> demands;
  auto last = demands.end();  // Neighbours mostly share a source, which spares the lookup.
  Box all;  // One for every tensor, since allocating it would be most of the work.
  const auto add = [&](const std::optional<Extent>& extent) {
    if (!extent || !extent->dense) return;
    if (last == demands.end() || last->first != extent->source)
      last = demands.try_emplace(extent->source).first;
    Demand& demand = last->second;
    demand.begin = std::min(demand.begin, extent->offset);
    demand.end = std::max(demand.end, extent->offset + extent->size);
    demand.dense_bytes += extent->size;
  };
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    if (catalog.info(i).bytes == 0 || catalog.info(i).dtype == DType::Unknown) continue;
    if (const std::optional<Location>& location = catalog.info(i).location) {
      const Source* source = catalog.origin().description.sources[location->source].get();
      add(Extent{source, location->offset, catalog.info(i).bytes, true, true});
      continue;
    }
    const Step& step = *catalog.step(i);
    all.clear();
    for (const std::int64_t length : step.shape()) all.push_back({0, length});
    const std::optional<Extent> main = step.extent(all);
    add(main);
    if (step.inputs().empty()) continue;
    // A step tells what it reads of its main source. Of any other, all is taken to be read.
    for_each_stored(catalog, i, [&](const Step& stored) {
      if (!main || stored.source() != main->source) add(stored.extent(whole(stored.shape())));
    });
  }
  return demands;
}

/// A small result may still take long to make, as sums over a matrix do.
bool is_worth_threads(const Catalog& catalog, std::uint64_t total_bytes) {
  return total_bytes > kCacheTileBytes ||
         std::ranges::any_of(catalog.entries().steps, [](const StepPtr& step) {
           return step->type().block_bytes != 0 &&
                  element_count(step->shape()) * step->widest_value() > kHugePage;
         });
}

/// The rule, and the figures behind it, are in docs/performance.md.
io::DiskFiles find_uncached(const Catalog& catalog, const LoadOptions& options,
                            std::uint64_t output_bytes) {
  const std::unordered_map<const Source*, Demand> demands = demands_of(catalog);
  std::uint64_t dense_bytes = 0;
  for (const auto& [source, demand] : demands) dense_bytes += demand.dense_bytes;
  io::DiskFiles files;
  if (dense_bytes < kLeastDiskBytes) return files;

  std::uint64_t needed = output_bytes;
  for (const auto& [source, demand] : demands) {
    const auto* file = dynamic_cast<const io::File*>(source);
    if (file == nullptr) continue;
    io::Residency residency(*file, demand.begin, demand.end);
    if (residency.is_known() && residency.absent_share() == 0) continue;
    needed += static_cast<std::uint64_t>(residency.absent_share() *
                                         static_cast<double>(demand.dense_bytes));
    files.uncached.emplace(source, std::move(residency));
    if (!files.marks) files.marks = std::make_unique<io::LoadMarks>();
    files.marks->mark(*file);
  }
  if (options.io != IoMode::Auto || files.uncached.empty()) return files;
  const std::uint64_t room = options.memory_limit != 0
                                 ? options.memory_limit
                                 : io::system::available_memory().value_or(needed);
  if (needed > room) {
    files.fixed_route = io::DiskRoute::Direct;
  } else {
    files.gauge = std::make_unique<io::DiskGauge>(
        options.threads != 0 ? std::min(options.threads, io::system::usable_cpus())
                             : io::system::usable_cpus());
  }
  return files;
}

}  // namespace

IoPlan plan_io(const Catalog& catalog, const LoadOptions& options) {
  const bool uploads = options.device.kind != DeviceKind::Cpu;
  IoPlan plan;
  plan.uploads = uploads;
  for (const TensorInfo& info : catalog.entries().infos) plan.total_bytes += info.bytes;
  const std::unordered_set<const Source*> sources = sources_of(catalog);
  if (options.io == IoMode::Direct) {
    for (const Source* source : sources) {
      if (dynamic_cast<const io::File*>(source) != nullptr) plan.disk_files.direct.insert(source);
    }
  } else if (options.io != IoMode::Map && plan.total_bytes >= kLeastDiskBytes / 8) {
    // An eighth, because the output may be that much narrower than what is read.
    plan.disk_files = find_uncached(catalog, options, uploads ? 0 : plan.total_bytes);
  }
  const bool uses_disk = !plan.disk_files.direct.empty() || !plan.disk_files.uncached.empty();
  plan.is_remote = std::ranges::any_of(
      sources, [](const Source* source) { return io::RemoteSource::of(*source) != nullptr; });
  if (options.threads != 0) {
    plan.threads = options.threads;
  } else if (plan.is_remote) {
    plan.threads = io::kConnections;
  } else if (is_worth_threads(catalog, plan.total_bytes)) {
    plan.threads = std::max(io::system::usable_cpus(), uses_disk ? kDiskDepth : 1);
    if (uploads) plan.threads = std::min(plan.threads, kMostUploadingThreads);
  }
  if (plan.threads > 1) {
    // A thread may open its own descriptors for a file or a server, and a diff has two deliveries.
    constexpr std::uint64_t kDescriptorsPerThread = 8;
    plan.threads = static_cast<unsigned>(std::clamp<std::uint64_t>(
        io::system::descriptor_limit() / kDescriptorsPerThread, 1, plan.threads));
  }
  // Each thread's scratch comes on top of its window for direct reads.
  const bool is_crowded = plan.disk_files.may_read_directly() && plan.threads > kDiskDepth;
  const std::size_t buffers_bytes = is_crowded ? kAllBuffersBytes / 2 : kAllBuffersBytes;
  plan.task_bytes = uploads || plan.is_remote
                        ? device::kSlabBytes
                        : std::clamp(buffers_bytes / plan.threads, kCacheTileBytes, kHugePage);
  return plan;
}

}  // namespace loadstone::engine
