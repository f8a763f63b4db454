// A libcuda.so.1 with two devices of 256 MiB, for machines without a GPU. It does queued work as
// late as CUDA's rules allow, its device addresses cannot be touched from the host, and it counts
// each misuse of a context, a stream or memory as a fault.

#pragma GCC visibility push(default)
#include "stand_in.h"

#include <cuda.h>
#pragma GCC visibility pop

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

namespace {

struct Queue {
  std::deque<std::function<void()>> work;
  std::uint64_t done = 0;

  std::uint64_t end() const { return done + work.size(); }
  void run_to(std::uint64_t position) {
    for (; done < position; ++done) {
      work.front()();
      work.pop_front();
    }
  }
};

}  // namespace

struct CUstream_st {
  CUcontext context = nullptr;
  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
};

struct CUctx_st {
  CUstream_st null_stream{this};
  std::size_t used = 0;
};

struct CUevent_st {
  CUcontext context = nullptr;
  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
  std::uint64_t position = 0;
};

namespace {

constexpr std::size_t kDeviceBytes = 256 << 20;

struct Block {
  std::size_t size = 0;
  char* bytes = nullptr;
  CUcontext context = nullptr;  ///< Null for pinned memory.
  int copies_in_flight = 0;
};
using Blocks = std::map<std::uintptr_t, Block>;

struct State {
  std::mutex mutex;
  std::array<CUctx_st, 2> contexts;
  Blocks device;
  Blocks pinned;
  std::set<CUstream> streams;
  std::set<CUevent> events;
  StandInCounts counts{};
  std::int64_t calls_left = -1;
  bool has_failed = false;
  std::uint64_t queries = 0;
};

State& state() {
  static auto* const only = new State;
  return *only;
}

thread_local std::array<CUcontext, 8> context_stack;
thread_local std::size_t context_depth = 0;

CUcontext current() { return context_depth == 0 ? nullptr : context_stack.at(context_depth - 1); }

CUresult fault(const char* rule) {
  std::fprintf(stderr, "stand-in driver: %s\n", rule);
  ++state().counts.faults;
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult locked(const std::function<CUresult()>& call) {
  const std::lock_guard lock(state().mutex);
  return call();
}

CUresult in_context(const std::function<CUresult()>& call) {
  return locked([&] { return current() == nullptr ? fault("the thread has no context") : call(); });
}

CUresult fallible(const std::function<CUresult()>& call) {
  return in_context([&] {
    if (state().calls_left-- != 0) return call();
    state().has_failed = true;
    return CUDA_ERROR_UNKNOWN;
  });
}

/// Null if it has been destroyed.
CUstream resolved(CUstream stream) {
  if (stream == nullptr) return current() == nullptr ? nullptr : &current()->null_stream;
  return state().streams.contains(stream) ? stream : nullptr;
}

bool is_current(CUstream stream) {
  return resolved(stream) != nullptr && resolved(stream)->context == current();
}

struct Place {
  Block* block = nullptr;
  char* bytes = nullptr;
};

Place find(Blocks& blocks, std::uintptr_t address, std::size_t size) {
  auto found = blocks.upper_bound(address);
  if (found == blocks.begin()) return {};
  auto& [start, block] = *--found;
  if (address + size > start + block.size) return {};
  return {&block, block.bytes + (address - start)};
}

CUresult queue_copy(const CUDA_MEMCPY2D& copy, CUstream stream) {
  if (!is_current(stream)) return fault("a copy's stream is not of the thread's context");
  if (copy.Height == 0 || std::min(copy.srcPitch, copy.dstPitch) < copy.WidthInBytes) {
    return fault("a copy has no rows, or they overlap");
  }
  const std::size_t in_size = (copy.Height - 1) * copy.srcPitch + copy.WidthInBytes;
  const Place in = find(state().pinned, reinterpret_cast<std::uintptr_t>(copy.srcHost), in_size);
  const Place out =
      find(state().device, copy.dstDevice, (copy.Height - 1) * copy.dstPitch + copy.WidthInBytes);
  if (in.block == nullptr) return fault("an asynchronous copy's source is not pinned");
  if (out.block == nullptr || out.block->context != current()) {
    return fault("a copy's destination is not within an allocation of this device");
  }
  ++in.block->copies_in_flight;
  ++out.block->copies_in_flight;
  ++state().counts.copies;
  const auto hash = [=] { return std::hash<std::string_view>()({in.bytes, in_size}); };
  resolved(stream)->queue->work.emplace_back([=, when_queued = hash()] {
    if (hash() != when_queued) fault("a copy's source changed before the copy had ended");
    for (std::size_t row = 0; row < copy.Height; ++row) {
      std::memcpy(out.bytes + row * copy.dstPitch, in.bytes + row * copy.srcPitch,
                  copy.WidthInBytes);
    }
    --in.block->copies_in_flight;
    --out.block->copies_in_flight;
  });
  return CUDA_SUCCESS;
}

CUresult remove(Blocks& blocks, std::uintptr_t address,
                const std::function<void(Block&)>& release) {
  const auto found = blocks.find(address);
  if (found == blocks.end()) return fault("memory that is not held is freed");
  if (found->second.copies_in_flight != 0) return fault("memory is freed during a copy");
  release(found->second);
  blocks.erase(found);
  return CUDA_SUCCESS;
}

void drain(CUstream stream) { stream->queue->run_to(stream->queue->end()); }

void* map_pages(std::size_t size, int protection) {
  return mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

}  // namespace

StandInCounts stand_in_take_counts() {
  const std::lock_guard lock(state().mutex);
  StandInCounts& now = state().counts;
  now.handles = state().streams.size() + state().events.size();
  return std::exchange(now, {now.device_bytes, now.pinned_bytes, now.pinned_bytes, 0, 0, 0});
}

bool stand_in_fail_after(std::int64_t calls) {
  const std::lock_guard lock(state().mutex);
  state().calls_left = calls;
  return std::exchange(state().has_failed, false);
}

void stand_in_adopt(void* bytes, std::size_t size, int device) {
  const std::lock_guard lock(state().mutex);
  const auto address = reinterpret_cast<std::uintptr_t>(bytes);
  if (size == 0) {
    remove(state().device, address, [](Block&) {});
  } else {
    state().device[address] = {size, static_cast<char*>(bytes), &state().contexts.at(device)};
  }
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "the stand-in refuses";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = static_cast<int>(state().contexts.size());
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = &state().contexts.at(device);
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  context_stack.at(context_depth++) = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (context_depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  *context = context_stack.at(--context_depth);
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  return fallible([] {
    drain(resolved(nullptr));
    for (CUstream stream : state().streams) {
      if (stream->context == current()) drain(stream);
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuMemGetInfo(std::size_t* free, std::size_t* total) {
  return fallible([&] {
    *total = kDeviceBytes;
    *free = kDeviceBytes - current()->used;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t size) {
  return fallible([&] {
    if (size == 0) return fault("no bytes are allocated");
    if (size > kDeviceBytes - current()->used) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = reinterpret_cast<std::uintptr_t>(map_pages(size, PROT_NONE));
    state().device[*address] = {size, static_cast<char*>(map_pages(size, PROT_READ | PROT_WRITE)),
                                current()};
    current()->used += size;
    state().counts.device_bytes += size;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return in_context([&] {
    return remove(state().device, address, [&](Block& block) {
      if (block.context != current()) fault("memory is freed in another device's context");
      munmap(reinterpret_cast<void*>(address), block.size);  // NOLINT(performance-no-int-to-ptr)
      munmap(block.bytes, block.size);
      block.context->used -= block.size;
      state().counts.device_bytes -= block.size;
    });
  });
}

CUresult cuMemHostRegister(void* bytes, std::size_t size, unsigned flags) {
  return fallible([&] {
    const auto address = reinterpret_cast<std::uintptr_t>(bytes);
    if ((flags & CU_MEMHOSTREGISTER_PORTABLE) == 0) return fault("memory is pinned for one device");
    if (!state().pinned.try_emplace(address, Block{size, static_cast<char*>(bytes)}).second) {
      return fault("memory is pinned twice");
    }
    StandInCounts& counts = state().counts;
    counts.most_pinned_bytes = std::max(counts.most_pinned_bytes, counts.pinned_bytes += size);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostUnregister(void* bytes) {
  return in_context([&] {
    return remove(state().pinned, reinterpret_cast<std::uintptr_t>(bytes),
                  [](const Block& block) { state().counts.pinned_bytes -= block.size; });
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr out, const void* in, std::size_t size, CUstream stream) {
  CUDA_MEMCPY2D row{};  // NOLINT(*-enum-default-initialization): its types are not read.
  row.srcHost = in;
  row.dstDevice = out;
  row.srcPitch = row.dstPitch = row.WidthInBytes = size;
  row.Height = 1;
  return fallible([&] { return queue_copy(row, stream); });
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* copy, CUstream stream) {
  return fallible([&] {
    if (copy->srcMemoryType != CU_MEMORYTYPE_HOST || copy->dstMemoryType != CU_MEMORYTYPE_DEVICE) {
      return fault("rows go elsewhere than from the host to the device");
    }
    return queue_copy(*copy, stream);
  });
}

CUresult cuMemcpyDtoH(void* out, CUdeviceptr in, std::size_t size) {
  return fallible([&] {
    const Place from = find(state().device, in, size);
    if (from.block == nullptr || from.block->context != current()) {
      return fault("a copy's source is not within an allocation of this device");
    }
    drain(resolved(nullptr));  // And no other: they are all non-blocking.
    std::memcpy(out, from.bytes, size);
    ++state().counts.copies;
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return fallible([&] {
    if (flags != CU_STREAM_NON_BLOCKING) return fault("a stream would stall the null stream");
    state().streams.insert(*stream = new CUstream_st{current()});
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return in_context([&] {
    if (state().streams.erase(stream) == 0) return fault("an unknown stream is destroyed");
    const std::unique_ptr<CUstream_st> destroyed(stream);
    return stream->queue->work.empty() ? CUDA_SUCCESS : fault("a stream goes with work unfinished");
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return fallible([&] {
    if (resolved(stream) == nullptr) return fault("an unknown stream is asked for its context");
    *context = resolved(stream)->context;
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return fallible([&] {
    if (!is_current(stream) || !state().events.contains(event)) return fault("an unknown wait");
    resolved(stream)->queue->work.emplace_back(
        [mark = *event] { mark.queue->run_to(mark.position); });
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return in_context([&] {
    if (resolved(stream) == nullptr) return fault("an unknown stream is waited for");
    drain(resolved(stream));
    return CUDA_SUCCESS;
  });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return fallible([&] {
    state().events.insert(*event = new CUevent_st{current()});
    return CUDA_SUCCESS;
  });
}

CUresult cuEventDestroy(CUevent event) {
  return in_context([&] {
    if (state().events.erase(event) == 0) return fault("an unknown event is destroyed");
    delete event;
    return CUDA_SUCCESS;
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return fallible([&] {
    if (!state().events.contains(event) || !is_current(stream) || event->context != current()) {
      return fault("an event is recorded outside its context");
    }
    event->queue = resolved(stream)->queue;
    event->position = event->queue->end();
    return CUDA_SUCCESS;
  });
}

CUresult cuEventQuery(CUevent event) {
  return locked([&] {
    if (!state().events.contains(event)) return fault("an unknown event is asked about");
    if (++state().queries % 32 == 0) event->queue->run_to(event->position);
    return event->queue->done >= event->position ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return locked([&] {
    if (!state().events.contains(event)) return fault("an unknown event is waited for");
    event->queue->run_to(event->position);
    return CUDA_SUCCESS;
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
