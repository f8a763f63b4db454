#include "device/cuda/pinned.h"

namespace loadstone::device::cuda {

PinnedBlock::PinnedBlock(std::size_t size, std::optional<int> numa_node)
    : pages_(io::Pages::allocate_for_device(size)), data_(pages_.data()) {
  if (numa_node) pages_.prefer_numa_node(*numa_node);
  // The driver would fault the pages in while it holds the lock that other threads' copies need.
  for (std::size_t at = 0; at < size; at += io::system::page_size()) data_[at] = std::byte{0};

  // Huge pages of our own are pinned faster than the driver's small ones, where that is allowed.
  constexpr unsigned kRegister = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
  if (driver().cuMemHostRegister(data_, size, kRegister) != CUDA_SUCCESS) {
    pages_ = {};
    void* allocated = nullptr;
    constexpr unsigned kAllocate = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
    check(driver().cuMemHostAlloc(&allocated, size, kAllocate), "pin host memory");
    data_ = static_cast<std::byte*>(allocated);
  }
}

bool PinnedBlock::is_still_pinned() const noexcept {
  CUdeviceptr address = 0;
  return driver().cuMemHostGetDevicePointer(&address, data_, 0) != CUDA_ERROR_INVALID_VALUE;
}

}  // namespace loadstone::device::cuda
