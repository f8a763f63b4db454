#pragma once

#include <condition_variable>
#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "device/cuda/driver.h"
#include "io/pages.h"

namespace loadstone::device::cuda {

/// `kSlabBytes` of page-locked memory that any device can copy from.
class Pinned {
 public:
  /// The context is the thread's.
  explicit Pinned(CUcontext context);
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;
  ~Pinned();

  std::byte* data() const noexcept { return pages_.data(); }
  /// It is busy until the stream has done what it now holds. The context is the thread's.
  void mark_busy(CUcontext context, CUstream stream);
  bool is_idle() const;
  void wait() const;

 private:
  CUcontext context_;
  io::Pages pages_;
  std::map<CUcontext, Event> events_;  // An event serves only the streams of its own context.
  CUevent busy_until_ = nullptr;
};

/// The process's pinned slabs, reused oldest first. It grows only while copies lag behind.
class Ring {
 public:
  /// A list of one, so that a slab moves in and out of the ring without allocating.
  using Loan = std::list<Pinned>;

  /// The one ring, which goes with its last holder.
  static std::shared_ptr<Ring> shared();

  /// An idle slab. The context is the thread's.
  Loan take(CUcontext context);
  /// A loan that is empty counts as a slab that has been freed.
  void give_back(Loan loan) noexcept;

 private:
  std::mutex mutex_;
  std::condition_variable returned_;
  std::list<Pinned> queue_;
  std::size_t count_ = 0;  // Queued or lent.
};

}  // namespace loadstone::device::cuda
