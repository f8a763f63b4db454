#include "device/cuda/strided_copy.h"

#include <algorithm>
#include <limits>
#include <vector>

namespace loadstone::device::cuda {
namespace {

using kernels::CopyAxis;

constexpr std::int64_t kLongestPitch = std::numeric_limits<int>::max();

/// The axes go from the innermost outwards, and the first is a run of bytes.
void upload_merged(const std::byte* in, std::byte* out, std::span<const CopyAxis> axes,
                   CUstream stream) {
  const std::int64_t run = axes.front().count;
  const CopyAxis& outer = axes.back();
  if (axes.size() == 1) {
    check(driver().cuMemcpyHtoDAsync(address_of(out), in, run, stream), "copy to the device");
  } else if (axes.size() == 2 && outer.out_stride >= run && outer.out_stride <= kLongestPitch) {
    CUDA_MEMCPY2D rows{};  // NOLINT(*-enum-default-initialization): both are set below.
    rows.srcMemoryType = CU_MEMORYTYPE_HOST;
    rows.srcHost = in;
    rows.srcPitch = outer.in_stride;
    rows.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    rows.dstDevice = address_of(out);
    rows.dstPitch = outer.out_stride;
    rows.WidthInBytes = run;
    rows.Height = outer.count;
    check(driver().cuMemcpy2DAsync(&rows, stream), "copy rows to the device");
  } else {
    for (std::int64_t i = 0; i < outer.count; ++i) {
      upload_merged(in + i * outer.in_stride, out + i * outer.out_stride,
                    axes.first(axes.size() - 1), stream);
    }
  }
}

}  // namespace

void upload_strided(const std::byte* in, std::byte* out, std::span<const CopyAxis> axes,
                    std::size_t unit_bytes, CUstream stream) {
  std::vector<CopyAxis> inner_first(axes.begin(), axes.end());
  std::ranges::sort(inner_first, {}, &CopyAxis::in_stride);
  std::vector<CopyAxis> merged{{static_cast<std::int64_t>(unit_bytes), 1, 1}};
  for (const CopyAxis& axis : inner_first) {
    CopyAxis& last = merged.back();
    if (axis.in_stride == last.count * last.in_stride &&
        axis.out_stride == last.count * last.out_stride) {
      last.count *= axis.count;
    } else if (axis.count > 1) {
      merged.push_back(axis);
    }
  }
  upload_merged(in, out, merged, stream);
}

}  // namespace loadstone::device::cuda
