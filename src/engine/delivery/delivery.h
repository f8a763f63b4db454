#pragma once

#include <cstdint>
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
  };
  /// Maps or allocates the catalog's tensors from `first` up to `end`, and starts to fill them.
  void start_tensors(std::size_t first, std::size_t end, Pending& pending);
  void finish(Pending& pending);

 private:
  void require_same_process() const;
  std::vector<Buffer> map_tensors(std::size_t first, std::size_t end) const;
  std::vector<Buffer> allocate(std::size_t first, std::vector<std::uint64_t> sizes) const;

  Checkpoint checkpoint_;
  LoadOptions options_;
  // Before the crew, so that the threads have stopped when these wait for their copies.
  std::map<const device::Accelerator*, std::unique_ptr<device::Uploader>> uploaders_;
  std::unique_ptr<Crew> crew_;
  std::int64_t process_ = 0;  // Set once there may be threads.
  Worker worker_;
  Meter meter_;
  std::uint64_t bytes_without_jobs_ = 0;
  std::set<std::size_t> warned_;
};

/// The view that `options.dtype` asks for.
Checkpoint in_dtype(const Checkpoint& checkpoint, const LoadOptions& options);

}  // namespace loadstone::engine
