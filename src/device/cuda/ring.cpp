#include "device/cuda/ring.h"

#include <algorithm>
#include <exception>
#include <tuple>
#include <utility>

#include "device/accelerator.h"

namespace loadstone::device::cuda {
namespace {

constexpr std::size_t kSlabsPerBlock = 8;
/// With this many slabs queued the link is the limit, and more slabs would not help.
constexpr std::size_t kMostQueued = 12;

}  // namespace

Ring::Loan::~Loan() {
  if (slot_.empty()) return;
  if (!is_marked_) driver().cuStreamSynchronize(stream_);  // After a failure, no event follows.
  const std::lock_guard lock(ring_.mutex_);
  ring_.queue_.splice(ring_.queue_.end(), slot_);
  ring_.changed_.notify_one();
}

void Ring::Loan::mark_busy() {
  check(driver().cuEventRecord(slot_.front().done.get(), stream_), "follow a copy");
  is_marked_ = true;
}

Ring::Ring(CUcontext context, std::size_t most_bytes, std::optional<int> numa_node)
    : context_(context),
      most_blocks_(std::max<std::size_t>(most_bytes / (kSlabsPerBlock * kSlabBytes), 1)),
      numa_node_(numa_node) {}

Ring::Loan Ring::take(CUstream stream, bool waits_for_loans) {
  Loan loan(*this, stream);
  std::unique_lock lock(mutex_);
  while (true) {
    const bool has_room = blocks_.size() + blocks_being_pinned_ < most_blocks_;
    const bool should_grow = has_room && threads_in_need_ >= blocks_being_pinned_ * kSlabsPerBlock;
    if (!queue_.empty() && (!has_room || blocks_being_pinned_ > 0 || queue_.size() >= kMostQueued ||
                            driver().cuEventQuery(queue_.front().done.get()) == CUDA_SUCCESS)) {
      break;
    }
    if (should_grow) {
      grow(lock);
    } else if (waits_for_loans) {
      ++threads_in_need_;
      changed_.wait(lock);
      --threads_in_need_;
    } else {
      return loan;
    }
  }
  loan.slot_.splice(loan.slot_.end(), queue_, queue_.begin());
  lock.unlock();

  wait_for(loan->done);
  return loan;
}

void Ring::grow(std::unique_lock<std::mutex>& lock) {
  ++blocks_being_pinned_;
  ++threads_in_need_;
  lock.unlock();
  std::list<PinnedBlock> block;
  std::list<Slot> slots;
  std::exception_ptr failure;
  try {
    for (std::size_t i = 0; i < kSlabsPerBlock; ++i)
      slots.emplace_back().done = make_event(context_);
    // Nothing may fail after this, since a block is never unpinned.
    std::byte* next = block.emplace_back(kSlabsPerBlock * kSlabBytes, numa_node_).data();
    for (Slot& slot : slots) slot.bytes = std::exchange(next, next + kSlabBytes);
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  --blocks_being_pinned_;
  --threads_in_need_;
  changed_.notify_all();
  if (failure) std::rethrow_exception(failure);
  blocks_.splice(blocks_.end(), block);
  queue_.splice(queue_.begin(), slots);
}

bool Ring::is_valid() {
  const std::lock_guard lock(mutex_);
  return blocks_.empty() || blocks_.front().is_still_pinned();
}

void Ring::forget_events() noexcept {
  for (Slot& slot : queue_) std::ignore = slot.done.release();
}

}  // namespace loadstone::device::cuda
