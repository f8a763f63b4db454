#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <vector>

#include "engine/delivery/batch.h"
#include "engine/delivery/io_plan.h"
#include "io/wait_notices.h"

namespace loadstone::engine {

/// The threads of one delivery. They start when there is work for them, take batches in order, and
/// are joined by the destructor, which abandons what is unfinished.
class Crew {
 public:
  explicit Crew(IoPlan plan) : plan_(std::move(plan)) {}
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() { stop(); }

  const IoPlan& plan() const noexcept { return plan_; }
  std::uint64_t bytes_done() const noexcept { return bytes_done_; }
  /// Announces on the calling thread the long waits for a server that the threads have begun.
  void pass_on_waits() { waits_.pass_on(); }

  /// Otherwise the calling thread only waits, since a server could keep it from its callbacks.
  bool needs_caller() const noexcept { return !plan_.is_remote || threads_.empty(); }

  void submit(std::shared_ptr<Batch> batch);
  /// Runs unclaimed tasks of the batch on the calling thread, with `after_each` between them.
  template <class AfterEach>
  void work_on(Batch& batch, Worker& worker, AfterEach after_each) {
    for (Range tasks; (tasks = claim(batch)).count > 0;) {
      for (std::int64_t task = tasks.start; task <= tasks.last(); ++task) {
        if (stopping_.stop_requested()) return;
        run(batch, task, worker);
        after_each();
      }
    }
  }
  /// Whether the batch finished within a moment.
  bool wait_briefly(const Batch& batch);
  /// Once it returns, nothing writes to any job's destination.
  void stop() noexcept;

 private:
  Range claim(Batch& batch) const noexcept;
  void run(Batch& batch, std::int64_t task, Worker& worker);
  void serve();

  const IoPlan plan_;
  std::atomic<std::uint64_t> bytes_done_ = 0;
  std::stop_source stopping_;
  io::WaitRelay waits_;
  std::size_t tasks_submitted_ = 0;
  std::optional<std::uint64_t> room_for_threads_;

  std::mutex mutex_;  // Taken once a batch, not once a task.
  std::condition_variable work_arrived_;
  std::condition_variable batch_finished_;
  std::list<std::shared_ptr<Batch>> queue_;
  std::vector<std::thread> threads_;
};

}  // namespace loadstone::engine
