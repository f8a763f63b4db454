#include "device/cuda/ring.h"

#include "core/shared_instance.h"
#include "device/accelerator.h"

namespace loadstone::device::cuda {
namespace {

constexpr std::size_t kMostSlabs = 512 * kMiB / kSlabBytes;
/// With this many copies waiting the bus is the limit, and more slabs would not help.
constexpr std::size_t kMostQueued = 16;

}  // namespace

// Huge pages are pinned many times faster than small ones.
Pinned::Pinned(CUcontext context)
    : context_(context), pages_(io::Pages::allocate_for_device(kSlabBytes)) {
  check(driver().cuMemHostRegister(data(), kSlabBytes, CU_MEMHOSTREGISTER_PORTABLE),
        "pin host memory");
}

Pinned::~Pinned() {
  release_in(context_, [this] {
    if (busy_until_ != nullptr) driver().cuEventSynchronize(busy_until_);
    driver().cuMemHostUnregister(data());
  });
}

void Pinned::mark_busy(CUcontext context, CUstream stream) {
  Event& event = events_[context];
  if (!event) event = make_event(context);
  check(driver().cuEventRecord(event.get(), stream), "follow a copy");
  busy_until_ = event.get();
}

bool Pinned::is_idle() const {
  return busy_until_ == nullptr || driver().cuEventQuery(busy_until_) == CUDA_SUCCESS;
}

void Pinned::wait() const {
  if (busy_until_ != nullptr) check(driver().cuEventSynchronize(busy_until_), "finish a copy");
}

std::shared_ptr<Ring> Ring::shared() { return shared_instance<Ring>(); }

Ring::Loan Ring::take(CUcontext context) {
  Loan loan;
  {
    std::unique_lock lock(mutex_);
    returned_.wait(lock, [this] { return !queue_.empty() || count_ < kMostSlabs; });
    if (!queue_.empty() &&
        (queue_.size() >= kMostQueued || count_ == kMostSlabs || queue_.front().is_idle())) {
      loan.splice(loan.end(), queue_, queue_.begin());
    } else {
      ++count_;
    }
  }
  try {
    if (loan.empty()) loan.emplace_back(context);
    loan.front().wait();
  } catch (...) {
    give_back(std::move(loan));
    throw;
  }
  return loan;
}

void Ring::give_back(Loan loan) noexcept {
  const std::lock_guard lock(mutex_);
  if (loan.empty()) --count_;
  queue_.splice(queue_.end(), loan);
  returned_.notify_one();
}

}  // namespace loadstone::device::cuda
