#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "device/cuda/driver.h"
#include "device/cuda/ring.h"

namespace loadstone::device::cuda {

/// What a device's deliveries share and is slow to make: its slabs. Every call needs
/// the device's context to be the thread's.
class Link {
 public:
  Link(CUcontext context, std::size_t most_pinned_bytes, std::optional<int> numa_node)
      : context_(context), ring_(context, most_pinned_bytes, numa_node) {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  /// A link goes only after its context has been reset, which has destroyed its handles.
  ~Link() { ring_.forget_events(); }

  CUcontext context() const noexcept { return context_; }
  Ring& ring() noexcept { return ring_; }
  /// Copies from the device, after the work that is queued on its null stream.
  void download(const std::byte* in, std::span<std::byte> out);

 private:
  CUcontext context_;
  Ring ring_;
};

}  // namespace loadstone::device::cuda
