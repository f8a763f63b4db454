#pragma once

#include <condition_variable>
#include <cstddef>
#include <list>
#include <mutex>
#include <optional>

#include "device/cuda/driver.h"
#include "device/cuda/pinned.h"

namespace loadstone::device::cuda {

/// One device's pinned slabs, which all deliveries share and which are reused oldest first. The
/// ring grows while threads find no idle slab and the link has little queued. It never shrinks,
/// since pinning is slow and unpinning waits for all the work on the device.
///
/// Every call needs the device's context to be the thread's.
class Ring {
 public:
  struct Slot {
    std::byte* bytes = nullptr;  ///< `kSlabBytes` of them.
    Event done;                  ///< Follows the work that last used the bytes.
  };

  /// A slab that one thread holds, for work on one stream. It goes back to the ring with the loan.
  class Loan {
   public:
    Loan(Loan&& other) noexcept = default;
    ~Loan();

    explicit operator bool() const noexcept { return !slot_.empty(); }
    Slot* operator->() noexcept { return &slot_.front(); }
    const Slot* operator->() const noexcept { return &slot_.front(); }
    /// Keeps the slab from its next user until the work that the stream now holds has ended.
    void mark_busy();

   private:
    friend class Ring;
    Loan(Ring& ring, CUstream stream) : ring_(ring), stream_(stream) {}

    Ring& ring_;
    CUstream stream_;
    std::list<Slot> slot_;  // A list of one, so that it moves in and out without allocating.
    bool is_marked_ = false;
  };

  Ring(CUcontext context, std::size_t most_bytes, std::optional<int> numa_node);

  /// An idle slab. If the ring is at its largest and all are lent, it waits for one.
  Loan take(CUstream stream) { return take(stream, true); }
  /// The same, but empty rather than waiting for a loan to end. The caller may hold another.
  Loan take_unless_all_lent(CUstream stream) { return take(stream, false); }

  /// False once the context has been reset, which ends the slabs' pins and their events.
  bool is_valid();
  /// Call it on a ring that is not valid, before destroying it.
  void forget_events() noexcept;

 private:
  Loan take(CUstream stream, bool waits_for_loans);
  /// Adds a block of slabs. The lock is released meanwhile.
  void grow(std::unique_lock<std::mutex>& lock);

  CUcontext context_;
  std::size_t most_blocks_;
  std::optional<int> numa_node_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<PinnedBlock> blocks_;
  std::list<Slot> queue_;  // The slabs that are not lent, with the longest unused first.
  std::size_t blocks_being_pinned_ = 0;
  std::size_t threads_in_need_ = 0;
};

}  // namespace loadstone::device::cuda
