#include "engine/delivery/batch.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "core/messages.h"
#include "io/remote_source.h"

namespace loadstone::engine {
namespace {

/// Below this, a system call costs more than copying the bytes once more.
constexpr std::uint64_t kSmallRead = 16 * kKiB;
/// What a job costs beside its bytes, so that very many tiny ones still spread over the threads.
constexpr std::size_t kJobCostBytes = 512;
static_assert(kJobCostBytes >= kTensorAlignment, "a task's jobs must fit one slab, each aligned");

/// Of a tile's output, where its bytes come from a disk.
constexpr std::size_t kDiskTileBytes = 4 * kMiB;

/// Never less than what is delivered, so that a task's output fits a slab.
std::size_t widest_value(const Step& step) {
  return std::max(step.widest_value(), step.Step::widest_value());
}

/// Then it is read straight into its destination.
bool is_one_request(const Extent& extent) {
  return extent.verbatim && io::RemoteSource::of(*extent.source) != nullptr;
}

bool is_read_in_place(const Job& job, const Step& step, const std::optional<Extent>& extent) {
  return job.takes_direct_reads && step.file() != nullptr && extent && extent->verbatim;
}

// A disk likes long reads. One in place needs no buffer, and any other has only to fit the window.
std::int64_t values_per_tile(const Job& job, const Step& step, std::size_t task_bytes) {
  const auto usual = static_cast<std::int64_t>(task_bytes / widest_value(step));
  const std::optional<Extent> extent = job.takes_direct_reads ? step.extent(job.box) : std::nullopt;
  if (!extent || !extent->dense) return usual;
  const auto most = static_cast<std::int64_t>(kDiskTileBytes / widest_value(step));
  if (is_read_in_place(job, step, extent)) return most;
  const auto bytes_per_value = static_cast<std::int64_t>(divide_up(extent->size, volume(job.box)));
  return std::min(static_cast<std::int64_t>(task_bytes) / bytes_per_value, most);
}

Tiling tiling_for(const Job& job, const Step& step, std::size_t task_bytes) {
  const AxisOrder storage = step.storage_order();
  const bool straight = is_row_major(storage, step.shape()) && job.out_strides.empty();
  const auto values_in = [&](std::size_t bytes) {
    return static_cast<std::int64_t>(bytes / widest_value(step));
  };
  const std::int64_t block = step.type().block_elements;
  if (straight) return {shape_of(job.box), values_per_tile(job, step, task_bytes), block};
  // No step cuts a tile of this size further, which would make it go back in the source.
  if (step.is_sequential()) {
    return Tiling::as_stored(shape_of(job.box), values_in(kCacheTileBytes), block, storage);
  }
  // A tile that is reordered passes through buffers of its own size. From a server a square one
  // would fetch the gaps between its rows too, and so each byte many times.
  if (const std::optional<Extent> extent = step.extent(job.box);
      extent && io::RemoteSource::of(*extent->source) != nullptr) {
    return Tiling::as_stored(shape_of(job.box), values_in(task_bytes / 4), block, storage);
  }
  return {shape_of(job.box), values_in(task_bytes / 4), block, storage};
}

/// Strides with no gaps whose axes lie in the same order, so that the copy's runs are long.
Strides packed_like(const Strides& strides, const Shape& shape, const DTypeInfo& type) {
  if (type.block_elements > 1) return row_major_strides(shape);
  AxisOrder order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(
      order, {}, [&](std::size_t axis) { return shape[axis] == 1 ? 0 : std::abs(strides[axis]); });
  Strides packed(shape.size());
  std::int64_t stride = 1;
  for (const std::size_t axis : order) packed[axis] = std::exchange(stride, stride * shape[axis]);
  return packed;
}

}  // namespace

Batch::Batch(const Catalog& catalog, std::vector<Job> jobs, std::size_t task_bytes)
    : catalog_(catalog), jobs_(std::move(jobs)) {
  std::size_t room = 0;  // In the last task, if it is a run of small jobs.
  for (std::size_t j = 0; j < jobs_.size(); ++j) {
    const Step& step = step_of(jobs_[j]);
    const std::size_t cost = volume(jobs_[j].box) * widest_value(step) + kJobCostBytes;
    if (cost <= task_bytes / 4) {
      if (cost > room || jobs_[j].uploader != jobs_[j - 1].uploader) {
        claim_starts_.push_back(std::ssize(tasks_));
        tasks_.push_back({.first_job = j});
        room = task_bytes;
      }
      ++tasks_.back().job_count;
      room -= cost;
      continue;
    }
    const Tiling& tiling = tilings_.emplace_front(tiling_for(jobs_[j], step, task_bytes));
    const bool sequential = step.is_sequential();
    for (std::int64_t tile = 0, count = tiling.count(); tile < count; ++tile) {
      if (tile == 0 || !sequential) claim_starts_.push_back(std::ssize(tasks_));
      tasks_.push_back({j, 1, &tiling, tile});
    }
    room = 0;
  }
  claim_starts_.push_back(std::ssize(tasks_));
  unfinished_ = tasks_.size();
}

Range Batch::claim(double share, std::int64_t most) noexcept {
  const std::int64_t total = std::ssize(claim_starts_) - 1;
  const auto wanted = static_cast<std::int64_t>(static_cast<double>(total - claimed_) * share);
  const bool has_chains = total < std::ssize(tasks_);  // Those are long, and uneven.
  const std::int64_t count = std::clamp<std::int64_t>(wanted, 1, has_chains ? 1 : most);
  const std::int64_t first = std::min(claimed_.fetch_add(count), total);
  const std::int64_t start = claim_starts_[first];
  return {start, claim_starts_[std::min(first + count, total)] - start};
}

std::uint64_t Batch::run(std::int64_t task, Worker& worker) noexcept {
  std::uint64_t bytes = 0;
  try {
    if (!failed_) {
      bytes = run_task(tasks_[task], worker);
      worker.reader.check_unchanged();
    }
  } catch (...) {
    const std::lock_guard lock(mutex_);
    if (!failed_.exchange(true)) failure_ = std::current_exception();
    abandoning_.request_stop();
  }
  worker.reader.end_task();
  return bytes;
}

void Batch::rethrow_failure() const {
  if (failure_) std::rethrow_exception(failure_);
}

std::uint64_t Batch::run_task(const Task& task, Worker& worker) {
  const auto run_through = [&](device::Slab* slab) {
    return task.tiling != nullptr ? run_tile(task, worker, {slab})
                                  : run_small_jobs(task, worker, {slab});
  };
  device::Uploader* uploader = jobs_[task.first_job].uploader;
  if (uploader == nullptr) return run_through(nullptr);
  std::uint64_t bytes = 0;
  uploader->with_slab([&](device::Slab& slab) { bytes = run_through(&slab); });
  return bytes;
}

std::uint64_t Batch::run_tile(const Task& task, Worker& worker, Staging staging) {
  const Job& job = jobs_[task.first_job];
  const Step& step = step_of(job);
  const Box tile = task.tiling->tile(task.tile);
  const Box box = subbox(job.box, tile);
  const Strides strides =
      job.out_strides.empty() ? row_major_strides(shape_of(job.box)) : job.out_strides;
  std::byte* out = job.out + bytes_of(step.type(), first_offset(tile, strides));
  const std::optional<Extent> extent = step.extent(box);
  if (is_read_in_place(job, step, extent) && is_dense(tile, strides)) {
    worker.reader.read_in_place(*extent->source, extent->offset, {out, extent->size});
    return extent->size;
  }
  // Steps read in pieces that suit the cache, which are too small for a disk.
  if (extent && extent->dense && extent->size <= worker.reader.window_size() &&
      !is_one_request(*extent)) {
    worker.reader.expect(*extent->source, extent->offset, extent->size);
  }
  deliver(job, box, out, strides, worker, staging);
  return step.bytes(box);
}

std::uint64_t Batch::run_small_jobs(const Task& task, Worker& worker, Staging staging) {
  const std::size_t end = task.first_job + task.job_count;
  std::uint64_t bytes = 0;
  for (std::size_t j = task.first_job, fetched_to = j; j < end; ++j) {
    if (j == fetched_to) fetched_to = prefetch_run(j, end, worker);
    const Job& job = jobs_[j];
    deliver(job, job.box, job.out, job.out_strides, worker, staging);
    bytes += step_of(job).bytes(job.box);
  }
  return bytes;
}

std::size_t Batch::prefetch_run(std::size_t first, std::size_t end, Worker& worker) const {
  constexpr std::uint64_t kLongestPadding = 256;
  io::Reader& reader = worker.reader;
  std::optional<Extent> run = step_of(jobs_[first]).extent(jobs_[first].box);
  if (!run) return first + 1;
  const bool far = reader.is_far(*run->source, run->offset);
  const std::uint64_t longest = far ? reader.window_size() : kCacheTileBytes;
  const auto is_worth_it = [&](const Extent& extent) {
    return extent.dense && extent.size <= (far ? longest : kSmallRead);
  };
  if (!is_worth_it(*run)) return first + 1;

  std::size_t next = first + 1;
  for (; next < end; ++next) {
    const std::optional<Extent> extent = step_of(jobs_[next]).extent(jobs_[next].box);
    const std::uint64_t run_end = run->offset + run->size;
    if (!extent || !is_worth_it(*extent) || extent->source != run->source ||
        extent->offset < run_end || extent->offset > run_end + kLongestPadding ||
        extent->offset + extent->size > run->offset + longest) {
      break;
    }
    run->size = extent->offset + extent->size - run->offset;
  }
  if (far) reader.expect(*run->source, run->offset, run->size);
  if (next > first + 1) reader.prefetch(*run->source, run->offset, run->size);
  return next;
}

void Batch::deliver(const Job& job, const Box& box, std::byte* out, const Strides& strides,
                    Worker& worker, Staging& staging) {
  if (staging.slab == nullptr) return produce(job, box, out, strides, worker);
  const DTypeInfo& type = step_of(job).type();
  const Shape shape = shape_of(box);
  const Strides there = strides.empty() ? row_major_strides(shape) : strides;
  const Strides here = packed_like(there, shape, type);
  std::byte* staged = staging.slab->bytes() + staging.used;
  staging.used += round_up(step_of(job).bytes(box), kTensorAlignment);
  produce(job, box, staged, here, worker);
  staging.slab->send(staged, out, copy_axes(type, shape, here, there), type.block_bytes);
}

void Batch::produce(const Job& job, const Box& box, std::byte* out, const Strides& strides,
                    Worker& worker) {
  worker.overflowed.reset();
  try {
    if (strides.empty()) {
      step_of(job).produce(box, out, worker);
    } else {
      produce_strided(step_of(job), box, out, strides, worker);
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::ValueOutOfRange) throw;
    fail_at(catalog_.describe(job.tensor), error);
  }
  if (worker.overflowed) {
    const std::lock_guard lock(mutex_);
    overflows_.push_back({job.tensor, *worker.overflowed});
  }
}

}  // namespace loadstone::engine
