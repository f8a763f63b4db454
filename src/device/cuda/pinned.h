#pragma once

#include <cstddef>
#include <optional>

#include "device/cuda/driver.h"
#include "io/pages.h"

namespace loadstone::device::cuda {

/// Page-locked host memory, which a device can read and write by itself. It stays locked for as
/// long as its context lives, so destroy it only after the context has been reset.
class PinnedBlock {
 public:
  /// The context is the thread's. The memory lies on `numa_node`, if that has room.
  PinnedBlock(std::size_t size, std::optional<int> numa_node);

  std::byte* data() const noexcept { return data_; }
  /// False once the context has been reset, as by `cudaDeviceReset`. The context is the thread's.
  bool is_still_pinned() const noexcept;

 private:
  io::Pages pages_;  // None if the memory is the driver's.
  std::byte* data_ = nullptr;
};

}  // namespace loadstone::device::cuda
