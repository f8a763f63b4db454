#include "device/cuda/link.h"

#include <algorithm>
#include <cstring>

#include "device/accelerator.h"

namespace loadstone::device::cuda {
namespace {

/// The driver's own buffer serves a copy of less than this as quickly as a slab.
constexpr std::size_t kLeastPinnedDownload = 64 * kKiB;

}  // namespace

void Link::download(const std::byte* in, std::span<std::byte> out) {
  while (out.size() >= kLeastPinnedDownload) {
    // A thread that copies from one device tensor to another holds a slab already.
    Ring::Loan slab = ring_.take_unless_all_lent(nullptr);
    if (!slab) break;
    const std::size_t size = std::min(out.size(), kSlabBytes);
    check(driver().cuMemcpyDtoHAsync(slab->bytes, address_of(in), size, nullptr),
          "copy from the device");
    slab.mark_busy();
    wait_for(slab->done);
    std::memcpy(out.data(), slab->bytes, size);
    in += size;
    out = out.subspan(size);
  }
  if (out.empty()) return;
  check(driver().cuMemcpyDtoH(out.data(), address_of(in), out.size()), "copy from the device");
}

}  // namespace loadstone::device::cuda
