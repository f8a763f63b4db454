#include "engine/delivery/delivery.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "core/messages.h"
#include "core/stop.h"
#include "device/allocate.h"
#include "engine/steps/first_pass.h"
#include "io/system/system.h"

namespace loadstone::engine {
namespace {

// The link waits for the first group's memory, so that group is small. Each later one is allocated
// while those before it are copied.
constexpr std::uint64_t kFirstGroupBytes = 32 * kMiB;
constexpr std::uint64_t kLargestGroupBytes = 256 * kMiB;

void check_allocated(const Catalog& catalog, std::size_t index, const Buffer& buffer,
                     Device device) {
  const TensorInfo& info = catalog.info(index);
  const std::size_t alignment = dtype_info(info.dtype).alignment;
  if (buffer.size() >= info.bytes && buffer.device() == device &&
      reinterpret_cast<std::uintptr_t>(buffer.data()) % alignment == 0) {
    return;
  }
  fail(ErrorCode::InvalidArgument,
       "{}: it needs {} bytes on {}, aligned to {}, and the allocator gave {} on {} at {}",
       catalog.describe(index), grouped(info.bytes), to_string(device), alignment,
       grouped(buffer.size()), to_string(buffer.device()), static_cast<void*>(buffer.data()));
}

std::string_view why_not_mapped(const Step& stored, const LoadOptions& options) {
  if (options.page_aligned) return "it is wanted on pages of its own";
  const std::optional<Extent> extent = stored.extent(whole(stored.shape()));
  if (!extent || !extent->verbatim) return "it is not stored as plain row-major values";
  if (dynamic_cast<const io::File*>(extent->source) == nullptr)
    return "it is in no local file, or is compressed";
  if (extent->offset % stored.type().alignment != 0) return "it is not aligned for its dtype";
  return "the system refused to map its file";
}

}  // namespace

Delivery::Delivery(const Checkpoint& checkpoint, const LoadOptions& options)
    : checkpoint_(checkpoint),
      options_(options),
      crew_(std::make_unique<Crew>(plan_io(catalog(), options))),
      process_(plan().threads > 1 || plan().is_remote || plan().disk_files.may_read_directly()
                   ? io::system::process_id()
                   : 0),
      worker_(plan().disk_files, plan().task_bytes),
      meter_(options.progress, options.stop, plan().total_bytes) {
  device::require_supported(options.device);
  meter_.check_stop();
}

Delivery::~Delivery() {
  // A forked child has the crew's locks in any state, and none of its threads to join.
  if (process_ != 0 && process_ != io::system::process_id()) std::ignore = crew_.release();
}

void Delivery::require_same_process() const {
  if (process_ == 0 || process_ == io::system::process_id()) return;
  fail(ErrorCode::InvalidArgument,
       "{}: a stream that has begun cannot go on after a fork; start a new one", catalog().place());
}

device::Uploader* Delivery::uploader_to(Device device) {
  const device::Accelerator* accelerator = device::accelerator(device);
  if (accelerator == nullptr) return nullptr;
  if (!uploaders_.contains(accelerator)) uploaders_.emplace(accelerator, accelerator->uploader());
  return uploaders_.at(accelerator).get();
}

std::shared_ptr<Batch> Delivery::start(std::vector<Job> jobs) {
  require_same_process();
  advance();  // The threads might otherwise finish before the first report.
  run_first_passes(jobs);
  for (const auto& [accelerator, uploader] : uploaders_) uploader->follow(options_.device_stream);
  auto batch = std::make_shared<Batch>(catalog(), std::move(jobs), plan().task_bytes);
  crew_->submit(batch);
  return batch;
}

void Delivery::run_first_passes(std::span<const Job> jobs) {
  const io::WaitScope waits(options_.on_warning);
  for (const Job& job : jobs) {
    if (!catalog().step(job.tensor)->has_first_pass()) continue;
    for_each_step(catalog().step(job.tensor), [&](const StepPtr& step) {
      const auto* pass = dynamic_cast<const FirstPass*>(step.get());
      if (pass == nullptr || pass->is_done()) return;
      Entries entries;
      entries.add(catalog().info(job.tensor).name, pass->inputs().front());
      // The caller's progress stands still meanwhile, but its callback can still stop the delivery.
      const auto report = [this](const Progress&) {
        meter_.report(bytes_without_jobs_ + crew_->bytes_done());
      };
      const LoadOptions options{.io = options_.io,
                                .threads = options_.threads,
                                .progress = report,
                                .stop = options_.stop};
      pass->keep(catalog().view(std::move(entries)).load(options).begin()->second);
    });
  }
}

void Delivery::finish(Batch& batch) {
  work_through(batch);
  settle();
}

void Delivery::work_through(Batch& batch) {
  require_same_process();
  const io::WaitScope waits(options_.on_warning);
  if (crew_->needs_caller()) {
    const StopScope scope(options_.stop);  // With no other thread, this one waits for servers.
    crew_->work_on(batch, worker_, [this] { advance(); });
  }
  while (!batch.is_finished() && !crew_->wait_briefly(batch)) {
    crew_->pass_on_waits();
    meter_.report(bytes_without_jobs_ + crew_->bytes_done());
  }
  batch.rethrow_failure();
  overflows_.insert(overflows_.end(), batch.overflows().begin(), batch.overflows().end());
}

void Delivery::settle() {
  for (const auto& [accelerator, uploader] : uploaders_) uploader->wait();
  std::vector<Batch::Overflow> overflows = std::exchange(overflows_, {});
  std::ranges::sort(overflows, {}, &Batch::Overflow::tensor);
  for (const auto& [tensor, dtype] : overflows) {
    if (!warned_.insert(tensor).second) continue;
    const Warning warning{WarningCode::Overflow,
                          fmt::format("{}: finite values that {} cannot hold became Inf or NaN",
                                      catalog().describe(tensor), to_string(dtype))};
    catalog().origin().warn(warning);
    if (options_.on_warning) options_.on_warning(warning);
  }
  advance();
}

void Delivery::advance(std::uint64_t bytes) {
  bytes_without_jobs_ += bytes;
  meter_.advance_to(bytes_without_jobs_ + crew_->bytes_done());
}

// Gives an empty buffer for each tensor that is not mapped.
std::vector<Buffer> Delivery::map_tensors(std::size_t first, std::size_t end) const {
  struct Wanted {
    std::vector<std::size_t> slots;
    std::vector<device::Piece> pieces;
  };
  std::vector<Buffer> buffers;
  io::reserve_in_huge_pages(buffers, end - first);
  buffers.resize(end - first);
  if (options_.io != IoMode::Map || options_.device.kind != DeviceKind::Cpu ||
      options_.page_aligned)
    return buffers;

  std::unordered_map<const io::File*, std::vector<Wanted>> by_file;
  for (std::size_t i = first; i < end; ++i) {
    if (catalog().info(i).bytes == 0) continue;
    const Step& step = *catalog().step(i);
    const std::optional<Extent> extent = step.extent(whole(step.shape()));
    if (!extent || !extent->verbatim || extent->offset % step.type().alignment != 0) continue;
    const auto* file = dynamic_cast<const io::File*>(extent->source);
    if (file == nullptr) continue;
    // Pieces of one mapping are in file order and apart, so that no two tensors share bytes.
    std::vector<Wanted>& mappings = by_file[file];
    const device::Piece* last = mappings.empty() ? nullptr : &mappings.back().pieces.back();
    if (last == nullptr || extent->offset < last->offset + last->size) mappings.emplace_back();
    mappings.back().slots.push_back(i - first);
    mappings.back().pieces.push_back({extent->offset, extent->size});
  }
  for (const auto& [file, mappings] : by_file) {
    for (const Wanted& wanted : mappings) {
      std::vector<Buffer> mapped = device::map(*file, wanted.pieces);
      for (std::size_t i = 0; i < mapped.size(); ++i)
        buffers[wanted.slots[i]] = std::move(mapped[i]);
    }
  }
  return buffers;
}

// A caller who asks for a conversion or a device knows that it takes a copy, so only tensors that
// are delivered as they are stored count.
void Delivery::warn_if_not_mapped(std::size_t first, std::span<const std::uint64_t> read_bytes) {
  if (has_warned_of_reading_ || !options_.on_warning || options_.device.kind != DeviceKind::Cpu)
    return;
  for (std::size_t i = 0; i < read_bytes.size(); ++i) {
    const Step& step = *catalog().step(first + i);
    if (read_bytes[i] == 0 || step.source() == nullptr) continue;
    has_warned_of_reading_ = true;
    options_.on_warning(
        {WarningCode::Ignored,
         fmt::format("{}: it is read and not mapped, since {}; so is any other like it",
                     catalog().describe(first + i), why_not_mapped(step, options_))});
    return;
  }
}

// Gives a buffer for each size, from the tensor at `first` on.
std::vector<Buffer> Delivery::allocate(std::size_t first, std::vector<std::uint64_t> sizes,
                                       std::uint64_t limit, Pending& pending) const {
  const auto placing_errors = [&](const auto& work) {
    try {
      return work();
    } catch (const Error& error) {
      fail_at(sizes.size() == 1 ? catalog().describe(first) : catalog().place(), error);
    }
  };
  std::vector<std::pair<std::size_t, Buffer>> given;
  if (options_.allocator) {
    placing_errors([&] {
      device::require_room(std::reduce(sizes.begin(), sizes.end()), options_.device,
                           limit == 0 ? device::kNoLimit : limit);
    });
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      if (sizes[i] == 0) continue;
      Buffer buffer = options_.allocator(catalog().info(first + i), options_.device);
      if (buffer.data() == nullptr) continue;
      check_allocated(catalog(), first + i, buffer, options_.device);
      given.emplace_back(i, std::move(buffer));
      sizes[i] = 0;
    }
  }
  const bool for_direct_reads = plan().disk_files.may_read_directly() && given.empty();
  std::vector<Buffer> buffers = placing_errors([&] {
    return device::allocate(sizes, options_.device, limit,
                            for_direct_reads ? &pending.direct_read_pages : nullptr,
                            options_.page_aligned);
  });
  for (auto& [slot, buffer] : given) buffers[slot] = std::move(buffer);
  return buffers;
}

void Delivery::start_tensors(std::size_t first, std::size_t end, Pending& pending) {
  start_group(first, end, options_.memory_limit, pending);
}

void Delivery::start_all_tensors(std::deque<Pending>& groups) {
  const std::size_t count = catalog().size();
  if (!plan().uploads || plan().total_bytes <= kFirstGroupBytes) {
    return start_tensors(0, count, groups.emplace_back());
  }
  // What will be refused is refused before any work. Only the allocator knows what room it has.
  for (std::size_t i = 0; i < count; ++i) catalog().require_known(i);
  const bool checks_total = !options_.allocator || options_.memory_limit != 0;
  try {
    if (checks_total)
      device::require_room(plan().total_bytes, options_.device, options_.memory_limit);
  } catch (const Error& error) {
    fail_at(count == 1 ? catalog().describe(0) : catalog().place(), error);
  }
  std::uint64_t group_bytes = kFirstGroupBytes;
  for (std::size_t first = 0, end = 0; first < count; first = end) {
    for (std::uint64_t bytes = 0; end < count && bytes < group_bytes;) {
      bytes += catalog().info(end++).bytes;
    }
    start_group(first, end, checks_total ? device::kNoLimit : 0, groups.emplace_back());
    group_bytes = std::min(group_bytes + group_bytes / 2, kLargestGroupBytes);
  }
}

void Delivery::start_group(std::size_t first, std::size_t end, std::uint64_t limit,
                           Pending& pending) {
  for (std::size_t i = first; i < end; ++i) catalog().require_known(i);
  std::vector<Buffer> mapped = map_tensors(first, end);
  std::vector<std::uint64_t> sizes(end - first);
  for (std::size_t i = first; i < end; ++i) {
    sizes[i - first] = catalog().info(i).bytes - mapped[i - first].size();
    pending.mapped_bytes += mapped[i - first].size();
  }
  std::vector<Buffer> owned = allocate(first, sizes, limit, pending);
  if (options_.io == IoMode::Map) warn_if_not_mapped(first, sizes);
  device::Uploader* uploader = uploader_to(options_.device);

  std::vector<Job> jobs;
  io::reserve_in_huge_pages(jobs, end - first);
  io::reserve_in_huge_pages(pending.tensors, end - first);
  for (std::size_t i = first; i < end; ++i) {
    const TensorInfo& info = catalog().info(i);
    Buffer& buffer = (mapped[i - first].size() != 0 ? mapped : owned)[i - first];
    if (sizes[i - first] != 0) {
      jobs.push_back({i,
                      whole(catalog().step(i)->shape()),
                      buffer.data(),
                      {},
                      uploader,
                      !pending.direct_read_pages.empty()});
    }
    pending.tensors.push_back(Tensor::wrap(std::move(buffer), info.dtype, info.shape));
  }
  pending.batch = start(std::move(jobs));
}

void Delivery::work_through(Pending& pending) {
  bytes_without_jobs_ += pending.mapped_bytes;
  work_through(*pending.batch);
  require_same_process();  // A callback may have forked, and the child has zeros in those pages.
  io::Pages::keep_on_fork(pending.direct_read_pages);
}

void Delivery::finish(Pending& pending) {
  work_through(pending);
  settle();
}

void Delivery::finish(std::deque<Pending>& groups) {
  for (Pending& group : groups) work_through(group);
  settle();
}

Checkpoint in_dtype(const Checkpoint& checkpoint, const LoadOptions& options) {
  if (!options.dtype) return checkpoint;
  const StopScope scope(options.stop);  // A scheme's config may come from a server.
  const std::size_t earlier = checkpoint.warnings().size();
  Checkpoint cast = without_dtype_rules(checkpoint).cast(*options.dtype);
  if (options.on_warning) {
    const std::vector<Warning> all = cast.warnings();
    std::ranges::for_each(std::span(all).subspan(earlier), options.on_warning);
  }
  return cast;
}

}  // namespace loadstone::engine
