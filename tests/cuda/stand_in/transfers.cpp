// What crosses the stand-in driver's link: copies, and the kernel, which runs on the host.

#include <algorithm>
#include <cstring>
#include <string_view>

#include "device/cuda/convert_launch.h"
#include "state.h"

namespace stand_in {
namespace {

namespace kernels = loadstone::kernels;
using loadstone::device::cuda::ConvertLaunch;

void occupy_link(std::size_t bytes, Queue& queue) {
  State& all = state();
  const bool is_first = all.counts.link_bytes == 0;
  all.counts.link_bytes += bytes;
  if (all.machine.link_rate == 0) return;
  const Clock::time_point now = Clock::now();
  if (now > all.link_free_at && !is_first) ++all.counts.link_gaps;
  const std::chrono::duration<double> takes(static_cast<double>(bytes) / all.machine.link_rate);
  all.link_free_at = std::max(now, all.link_free_at) + duration_cast<Clock::duration>(takes);
  queue.ends_at = all.link_free_at;
}

/// Queues `work`, which moves `bytes` between pinned memory and the device, and checks the rules of
/// both. The first `read_bytes` of the pinned memory may not change meanwhile.
CUresult queue_transfer(Place pinned, std::size_t read_bytes, Place device, std::size_t bytes,
                        CUstream stream, std::function<void()> work) {
  if (!is_current(stream)) return fault("a transfer's stream is not of the thread's context");
  if (pinned.block == nullptr) return fault("an asynchronous transfer's host memory is not pinned");
  if (device.block == nullptr || device.block->context != current()) {
    return fault("a transfer is not within an allocation of this device");
  }
  ++pinned.block->transfers_in_flight;
  ++device.block->transfers_in_flight;
  Queue& queue = *resolved(stream)->queue;
  occupy_link(bytes, queue);
  const auto hash = [=] { return std::hash<std::string_view>()({pinned.bytes, read_bytes}); };
  queue.work.emplace_back([=, work = std::move(work), when_queued = hash()] {
    if (hash() != when_queued) fault("a transfer's source changed before the transfer had ended");
    work();
    --pinned.block->transfers_in_flight;
    --device.block->transfers_in_flight;
  });
  return CUDA_SUCCESS;
}

std::uintptr_t number_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

CUresult queue_upload(const CUDA_MEMCPY2D& copy, CUstream stream) {
  if (copy.Height == 0 || std::min(copy.srcPitch, copy.dstPitch) < copy.WidthInBytes) {
    return fault("a copy has no rows, or they overlap");
  }
  const std::size_t in_size = (copy.Height - 1) * copy.srcPitch + copy.WidthInBytes;
  const Place in = find(state().pinned, number_of(copy.srcHost), in_size);
  const Place out =
      find(state().device, copy.dstDevice, (copy.Height - 1) * copy.dstPitch + copy.WidthInBytes);
  ++state().counts.copies;
  return queue_transfer(in, in_size, out, copy.Height * copy.WidthInBytes, stream, [=] {
    for (std::size_t row = 0; row < copy.Height; ++row) {
      std::memcpy(out.bytes + row * copy.dstPitch, in.bytes + row * copy.srcPitch,
                  copy.WidthInBytes);
    }
  });
}

Place mapped(const void* device_address, std::size_t size) {
  return find(state().pinned, number_of(device_address) - kMappedOffset, size);
}

/// Does what convert.cu does, with the same functions for each run.
CUresult queue_conversion(const ConvertLaunch& launch, std::size_t threads, CUstream stream) {
  const kernels::Conversion& conversion = launch.conversion;
  const std::size_t runs = conversion.count / kernels::kRunValues;
  const std::size_t run_bytes =
      kernels::kRunValues * (conversion.to == loadstone::DType::F32 ? 4 : 2);
  const std::size_t scale_bytes =
      conversion.scales == nullptr ? 0 : conversion.count / conversion.scale_group * sizeof(float);
  const Place in = mapped(conversion.in, launch.input_bytes);
  const Place scales = mapped(conversion.scales, scale_bytes);
  const Place flag = mapped(launch.overflowed, sizeof *launch.overflowed);
  const Place out = find(state().device, number_of(conversion.out), runs * run_bytes);
  if (threads < runs || conversion.count % kernels::kRunValues != 0) {
    return fault("a kernel's threads do not cover its values");
  }
  if ((number_of(conversion.in) | number_of(conversion.out) | launch.block_input_bytes) % 16 != 0) {
    return fault("a kernel's memory is misaligned");
  }
  if (flag.block == nullptr || (scale_bytes != 0 && scales.block == nullptr)) {
    return fault("a kernel's flag or scales are not mapped");
  }
  ++state().counts.launches;
  return queue_transfer(in, launch.input_bytes, out, launch.input_bytes + scale_bytes, stream, [=] {
    for (std::uint32_t run = 0; run < runs; ++run) {
      float scale = 1;
      if (scale_bytes != 0) {
        const std::size_t group = run * kernels::kRunValues / conversion.scale_group;
        std::memcpy(&scale, scales.bytes + group * sizeof scale, sizeof scale);
      }
      kernels::RunBits bits{};
      kernels::decode_run(conversion.from, reinterpret_cast<kernels::Byte*>(in.bytes), run, bits);
      if (kernels::finish_run(conversion, scale, bits)) *flag.bytes = 1;
      std::memcpy(out.bytes + run * run_bytes, bits.data(), run_bytes);
    }
  });
}

/// The handle of the context's module and of its kernel, which a reset outdates.
template <class Handle>
Handle module_handle() {
  return reinterpret_cast<Handle>(number_of(current()) +
                                  current()->resets);  // NOLINT(*-int-to-ptr)
}

}  // namespace
}  // namespace stand_in

using namespace stand_in;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuMemcpyHtoDAsync(CUdeviceptr out, const void* in, std::size_t size, CUstream stream) {
  CUDA_MEMCPY2D row{};  // NOLINT(*-enum-default-initialization): its types are not read.
  row.srcHost = in;
  row.dstDevice = out;
  row.srcPitch = row.dstPitch = row.WidthInBytes = size;
  row.Height = 1;
  return fallible([&] { return queue_upload(row, stream); });
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* copy, CUstream stream) {
  return fallible([&] {
    if (copy->srcMemoryType != CU_MEMORYTYPE_HOST || copy->dstMemoryType != CU_MEMORYTYPE_DEVICE) {
      return fault("rows go elsewhere than from the host to the device");
    }
    return queue_upload(*copy, stream);
  });
}

CUresult cuMemcpyDtoHAsync(void* out, CUdeviceptr in, std::size_t size, CUstream stream) {
  return fallible([&] {
    const Place from = find(state().device, in, size);
    ++state().counts.copies;
    return queue_transfer(find(state().pinned, number_of(out), size), 0, from, size, stream,
                          [=] { std::memcpy(out, from.bytes, size); });
  });
}

CUresult cuMemcpyDtoH(void* out, CUdeviceptr in, std::size_t size) {
  return fallible([&] {
    const Place from = find(state().device, in, size);
    if (from.block == nullptr || from.block->context != current()) {
      return fault("a copy's source is not within an allocation of this device");
    }
    reach({resolved(nullptr)->queue});  // And no other: they are all non-blocking.
    std::memcpy(out, from.bytes, size);
    ++state().counts.copies;
    state().counts.link_bytes += size;
    state().counts.pageable_bytes += size;
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* /*image*/) {
  return in_context([&] {
    *module = module_handle<CUmodule>();
    return state().machine.refuses_modules ? CUDA_ERROR_NO_BINARY_FOR_GPU : CUDA_SUCCESS;
  });
}

CUresult cuModuleGetFunction(CUfunction* kernel, CUmodule /*module*/, const char* /*name*/) {
  return in_context([&] {
    *kernel = module_handle<CUfunction>();
    return CUDA_SUCCESS;
  });
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned blocks, unsigned /*y*/, unsigned /*z*/,
                        unsigned threads, unsigned /*y*/, unsigned /*z*/, unsigned /*shared*/,
                        CUstream stream, void** arguments, void** /*extra*/) {
  return fallible([&] {
    if (kernel != module_handle<CUfunction>()) return fault("a kernel is not of this context");
    return queue_conversion(*static_cast<ConvertLaunch*>(arguments[0]), blocks * threads, stream);
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
