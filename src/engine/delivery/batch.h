#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <forward_list>
#include <mutex>
#include <optional>
#include <stop_token>
#include <vector>

#include "device/accelerator.h"
#include "engine/catalog.h"
#include "engine/steps/tiling.h"

namespace loadstone::engine {

/// A box of one tensor, and where its values go.
struct Job {
  std::size_t tensor = 0;
  Box box;  ///< Never empty.
  std::byte* out = nullptr;
  Strides out_strides{};                 ///< If none, row-major.
  device::Uploader* uploader = nullptr;  ///< Set if `out` is on an accelerator.
  bool takes_direct_reads = false;       ///< Whether `out` has had `Pages::wipe_on_fork`.
};

/// Jobs cut into tasks of about equal size: a tile of a large job, or a run of small ones. Threads
/// claim tasks without a lock.
class Batch {
 public:
  Batch(const Catalog& catalog, std::vector<Job> jobs, std::size_t task_bytes);

  std::size_t task_count() const noexcept { return tasks_.size(); }

  /// Takes `share` of the unclaimed tasks, but at least one and at most `most`. Empty if none is
  /// left. Every claimed task must be `run`, and then counted by `finish_task`.
  Range claim(double share, std::int64_t most) noexcept;
  /// Returns the bytes delivered. After a failure, tasks do nothing.
  std::uint64_t run(std::int64_t task, Worker& worker) noexcept;
  /// True for the last task.
  bool finish_task() noexcept { return --unfinished_ == 0; }
  bool is_finished() const noexcept { return unfinished_ == 0; }
  /// A failure requests it, so that the other tasks wait for no server.
  std::stop_source& abandoning() noexcept { return abandoning_; }

  // Once it is finished:

  void rethrow_failure() const;
  struct Overflow {
    std::size_t tensor;
    DType dtype;
  };
  const std::vector<Overflow>& overflows() const noexcept { return overflows_; }

 private:
  struct Task {
    std::size_t first_job = 0;
    std::size_t job_count = 0;
    const Tiling* tiling = nullptr;  ///< Set for a tile of one job.
    std::int64_t tile = 0;
  };

  /// The slab through which a task's values go to their device, and how much of it they fill.
  struct Staging {
    device::Slab* slab = nullptr;
    std::size_t used = 0;
  };

  std::uint64_t run_task(const Task& task, Worker& worker);
  std::uint64_t run_tile(const Task& task, Worker& worker, Staging staging);
  std::uint64_t run_small_jobs(const Task& task, Worker& worker, Staging staging);
  /// Fetches in one read the stored bytes that jobs from `first` on have side by side. Returns the
  /// end of the jobs that it covers, which is past `first`.
  std::size_t prefetch_run(std::size_t first, std::size_t end, Worker& worker) const;
  void deliver(const Job& job, const Box& box, std::byte* out, const Strides& strides,
               Worker& worker, Staging& staging);
  void produce(const Job& job, const Box& box, std::byte* out, const Strides& strides,
               Worker& worker);
  const Step& step_of(const Job& job) const { return *catalog_.step(job.tensor); }

  const Catalog& catalog_;
  std::vector<Job> jobs_;
  std::forward_list<Tiling> tilings_;
  std::vector<Task> tasks_;
  // Where a claim may begin or end: not among a sequential job's tiles, which one thread runs.
  std::vector<std::int64_t> claim_starts_;

  std::atomic<std::int64_t> claimed_ = 0;
  std::atomic<std::size_t> unfinished_ = 0;
  std::atomic<bool> failed_ = false;
  std::stop_source abandoning_;
  std::mutex mutex_;  // For the two below, which are rarely written.
  std::exception_ptr failure_;
  std::vector<Overflow> overflows_;
};

}  // namespace loadstone::engine
