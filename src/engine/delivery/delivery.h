#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "engine/catalog.h"
#include "engine/delivery/crew.h"
#include "engine/delivery/meter.h"
#include "loadstone/checkpoint.h"

namespace loadstone::engine {

/// One operation that moves a checkpoint's values into memory, as its calling thread sees it.
/// Destroy it before the memory that its jobs write to.
class Delivery {
 public:
  /// `options.dtype` has been applied to the checkpoint already.
  Delivery(const Checkpoint& checkpoint, const LoadOptions& options);
  Delivery(const Delivery&) = delete;
  Delivery& operator=(const Delivery&) = delete;
  ~Delivery();

  const Catalog& catalog() const { return Catalog::of(checkpoint_); }
  const IoPlan& plan() const { return crew_->plan(); }

  /// For `Job::uploader`.
  device::Uploader* uploader_to(Device device);
  /// Lets the threads begin. The jobs' memory must stay valid until `finish` or destruction.
  std::shared_ptr<Batch> start(std::vector<Job> jobs);
  /// Works on the batch until its values are in place, and passes on its warnings or its error.
  void finish(Batch& batch);
  /// Counts bytes that needed no job, and reports progress.
  void advance(std::uint64_t bytes = 0);

  /// Tensors whose values are on their way.
  struct Pending {
    std::vector<Tensor> tensors;
    std::shared_ptr<Batch> batch;
    std::uint64_t mapped_bytes = 0;
    std::span<std::byte>
        direct_read_pages;  ///< The tensors' memory, if a disk may write straight to it.
  };
  /// Maps or allocates the catalog's tensors from `first` up to `end`, and starts to fill them.
  void start_tensors(std::size_t first, std::size_t end, Pending& pending);
  /// The same for all the tensors, in order. For a device it allocates a group at a time, so that
  /// the first are on their way while the driver makes room for the next.
  void start_all_tensors(std::deque<Pending>& groups);
  void finish(Pending& pending);
  void finish(std::deque<Pending>& groups);

 private:
  void require_same_process() const;
  /// Loads what the jobs' steps need whole before any of their boxes can be made.
  void run_first_passes(std::span<const Job> jobs);
  /// Returns once the batch's tasks have run. Their copies to a device may still be on their way.
  void work_through(Batch& batch);
  void work_through(Pending& pending);
  /// Waits for the copies so far, and passes on the warnings of all that has ended.
  void settle();
  void start_group(std::size_t first, std::size_t end, std::uint64_t limit, Pending& pending);
  std::vector<Buffer> map_tensors(std::size_t first, std::size_t end) const;
  void warn_if_not_mapped(std::size_t first, std::span<const std::uint64_t> read_bytes);
  std::vector<Buffer> allocate(std::size_t first, std::vector<std::uint64_t> sizes,
                               std::uint64_t limit, Pending& pending) const;

  Checkpoint checkpoint_;
  LoadOptions options_;
  // Before the crew, so that the threads have stopped when these wait for their copies.
  std::map<const device::Accelerator*, std::unique_ptr<device::Uploader>> uploaders_;
  std::unique_ptr<Crew> crew_;
  std::int64_t process_ = 0;  // Set if a forked child could not go on.
  Worker worker_;
  Meter meter_;
  std::uint64_t bytes_without_jobs_ = 0;
  std::vector<Batch::Overflow> overflows_;  // Not yet passed on.
  std::set<std::size_t> warned_;
  bool has_warned_of_reading_ = false;
};

/// The view that `options.dtype` asks for.
Checkpoint in_dtype(const Checkpoint& checkpoint, const LoadOptions& options);

}  // namespace loadstone::engine
