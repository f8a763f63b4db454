#include "engine/delivery/crew.h"

#include <algorithm>
#include <chrono>
#include <system_error>

#include "core/stop.h"
#include "io/system/system.h"

namespace loadstone::engine {
namespace {

/// How many more threads the limit on address space leaves room for.
std::uint64_t room_for_threads() {
  // Each has a stack and buffers, and glibc reserves a heap for it.
  constexpr std::uint64_t kBytesPerThread = 96 * kMiB;
  const std::uint64_t left = io::system::address_space_left().value_or(UINT64_MAX);
  return (left - std::min(left, kBytesPerThread / 2)) / kBytesPerThread;  // With some to spare.
}

}  // namespace

void Crew::submit(std::shared_ptr<Batch> batch) {
  tasks_submitted_ += batch->task_count();
  try {
    const std::size_t callers = plan_.is_remote ? 0 : 1;
    while (threads_.size() + callers < std::min<std::size_t>(plan_.threads, tasks_submitted_)) {
      // Asked only now, when the first batch has its memory.
      if (!room_for_threads_) room_for_threads_ = room_for_threads();
      if (threads_.size() >= *room_for_threads_) break;
      threads_.emplace_back([this] { serve(); });
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
  }
  if (threads_.empty()) return;
  {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(batch));
  }
  work_arrived_.notify_all();
}

// Neighbouring tasks share huge pages, and two threads that fault on one page both clear it. So a
// thread takes long runs while there are plenty. Read-ahead pays only in very long ones. Slabs
// share no pages, so they gain nothing from a run.
Range Crew::claim(Batch& batch) const noexcept {
  if (plan_.is_remote) return batch.claim(0, 1);
  if (!plan_.disk_files.uncached.empty()) return batch.claim(0.5 / plan_.threads, 256);
  return batch.claim(0.25 / plan_.threads, plan_.uploads ? 1 : 32);
}

void Crew::run(Batch& batch, std::int64_t task, Worker& worker) {
  bytes_done_ += batch.run(task, worker);
  if (batch.finish_task()) {
    const std::lock_guard lock(mutex_);
    batch_finished_.notify_all();
  }
}

bool Crew::wait_briefly(const Batch& batch) {
  std::unique_lock lock(mutex_);
  return batch_finished_.wait_for(lock, std::chrono::milliseconds(50),
                                  [&] { return batch.is_finished(); });
}

void Crew::serve() {
  Worker worker(plan_.disk_files, plan_.task_bytes);
  const io::WaitScope waits(waits_);
  std::unique_lock lock(mutex_);
  while (true) {
    work_arrived_.wait(lock, [this] { return stopping_.stop_requested() || !queue_.empty(); });
    if (stopping_.stop_requested()) return;
    const std::shared_ptr<Batch> batch = queue_.front();
    lock.unlock();
    {
      const std::stop_callback link(stopping_.get_token(),
                                    [&] { batch->abandoning().request_stop(); });
      const StopScope scope(batch->abandoning().get_token());
      work_on(*batch, worker, [] {});
    }
    lock.lock();
    if (!queue_.empty() && queue_.front() == batch) queue_.pop_front();
  }
}

void Crew::stop() noexcept {
  {
    const std::lock_guard lock(mutex_);
    stopping_.request_stop();
  }
  work_arrived_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

}  // namespace loadstone::engine
