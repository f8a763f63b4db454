#include "device/cuda/link.h"

#include <algorithm>
#include <cstring>

#include "device/accelerator.h"
#include "device/cuda/convert_launch.h"

namespace loadstone::device::cuda {
namespace {

/// The driver's own buffer serves a copy of less than this as quickly as a slab.
constexpr std::size_t kLeastPinnedDownload = 64 * kKiB;

CUfunction load_convert_kernel() {
  CUmodule module = nullptr;  // Kept for as long as the context.
  CUfunction kernel = nullptr;
  const bool is_loaded =
      kConvertImage != nullptr &&
      driver().cuModuleLoadData(&module, kConvertImage) == CUDA_SUCCESS &&
      driver().cuModuleGetFunction(&kernel, module, kConvertKernel) == CUDA_SUCCESS;
  return is_loaded ? kernel : nullptr;
}

}  // namespace

CUfunction Link::convert_kernel() {
  const std::lock_guard lock(kernel_mutex_);
  if (!convert_kernel_) {
    ring_.take(nullptr).mark_busy();  // A reset is noticed by the slabs, so there must be some.
    convert_kernel_ = load_convert_kernel();
  }
  return *convert_kernel_;
}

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
