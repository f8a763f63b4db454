// The one kernel. It reads a slab straight from the host's memory, so the device needs no buffer.

#include "device/cuda/convert_launch.h"

namespace loadstone::device::cuda {

extern "C" __global__ void __launch_bounds__(kConvertThreads)
    loadstone_convert(const ConvertLaunch launch) {
  using kernels::Byte;
  using kernels::kRunValues;
  const kernels::Conversion& conversion = launch.conversion;
  const std::uint32_t run = blockIdx.x * kConvertThreads + threadIdx.x;
  const bool has_run = run < conversion.count / kRunValues;
  const float scale = has_run && conversion.scales != nullptr
                          ? conversion.scales[run * kRunValues / conversion.scale_group]
                          : 1;

  // Only wide reads of neighbouring bytes fill the link. So the threads first fetch their block's
  // input together, in whole words. Its last word may reach past the input, but not past the slab.
  __shared__ uint4 words[kMostBlockInput / sizeof(uint4)];
  const std::uint32_t start = blockIdx.x * launch.block_input_bytes;
  const std::uint32_t size = min(launch.block_input_bytes, launch.input_bytes - start);
  const auto* input = reinterpret_cast<const uint4*>(conversion.in + start);
  for (std::uint32_t i = threadIdx.x; i * sizeof(uint4) < size; i += kConvertThreads) {
    words[i] = input[i];
  }
  __syncthreads();
  if (!has_run) return;

  kernels::RunBits bits;
  kernels::decode_run(conversion.from, reinterpret_cast<const Byte*>(words), threadIdx.x, bits);
  if (kernels::finish_run(conversion, scale, bits)) *launch.overflowed = 1;

  const std::uint32_t run_words = conversion.to == DType::F32 ? 4 : 2;
  auto* output = reinterpret_cast<uint4*>(conversion.out) + run * run_words;
#pragma unroll
  for (std::uint32_t i = 0; i < 4; ++i) {
    if (i < run_words) output[i] = {bits[4 * i], bits[4 * i + 1], bits[4 * i + 2], bits[4 * i + 3]};
  }
}

}  // namespace loadstone::device::cuda
