// The copies that cross the stand-in driver's link.

#include <algorithm>
#include <cstring>
#include <string_view>

#include "state.h"

namespace stand_in {
namespace {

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

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
