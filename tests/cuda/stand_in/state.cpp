// The stand-in driver's state, its devices and their contexts.

#include "state.h"

#include <cstdio>
#include <thread>
#include <utility>
#include <vector>

namespace stand_in {
namespace {

thread_local std::array<CUcontext, 8> context_stack;
thread_local std::size_t context_depth = 0;

}  // namespace

State& state() {
  static auto* const only = new State;
  return *only;
}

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

CUstream resolved(CUstream stream) {
  if (stream == nullptr) return current() == nullptr ? nullptr : &current()->null_stream;
  return state().streams.contains(stream) ? stream : nullptr;
}

bool is_current(CUstream stream) {
  return resolved(stream) != nullptr && resolved(stream)->context == current();
}

void reach(const Mark& mark) {
  if (Clock::now() < mark.ends_at) {
    state().mutex.unlock();
    std::this_thread::sleep_until(mark.ends_at);
    state().mutex.lock();
  }
  mark.queue->run_to(mark.position);
}

}  // namespace stand_in

using namespace stand_in;

StandInCounts stand_in_take_counts() {
  const std::lock_guard lock(state().mutex);
  StandInCounts& now = state().counts;
  now.streams = state().streams.size();
  now.events = state().events.size();
  StandInCounts held{};
  held.device_bytes = now.device_bytes;
  held.pinned_bytes = now.pinned_bytes;
  return std::exchange(now, held);
}

void stand_in_set_machine(StandInMachine machine) {
  const std::lock_guard lock(state().mutex);
  state().machine = machine;
}

bool stand_in_fail_after(std::int64_t calls) {
  const std::lock_guard lock(state().mutex);
  state().calls_left = calls;
  return std::exchange(state().has_failed, false);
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

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  constexpr int kHostNumaNode = 134;
  const bool is_integrated = device == kStandInIntegratedDevice;
  if (attribute == CU_DEVICE_ATTRIBUTE_INTEGRATED) {
    *value = is_integrated ? 1 : 0;
  } else if (static_cast<int>(attribute) == kHostNumaNode) {
    *value = is_integrated ? 0 : -1;
  } else {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = &state().contexts.at(device);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return locked([&] {
    CUcontext context = &state().contexts.at(device);
    ++context->resets;
    std::erase_if(state().events, [&](CUevent event) {
      const bool goes = event->context == context;
      if (goes) delete event;
      return goes;
    });
    drop_pins(context);
    return CUDA_SUCCESS;
  });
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
    ++state().counts.context_waits;
    std::vector<Mark> ends{{resolved(nullptr)->queue}};
    for (CUstream stream : state().streams) {
      if (stream->context == current()) ends.push_back({stream->queue});
    }
    for (const Mark& end : ends) reach(end);
    return CUDA_SUCCESS;
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
