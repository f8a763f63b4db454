#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace loadstone::device::cuda {

// cuda.h turns some of these names into those of their versions, here as at each call.
// clang-format off
#define LOADSTONE_DRIVER_CALLS(X)                                                           \
  X(cuInit) X(cuGetErrorString)                                                             \
  X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain)    \
  X(cuCtxPushCurrent) X(cuCtxPopCurrent) X(cuCtxSynchronize)                                \
  X(cuMemGetInfo) X(cuMemAlloc) X(cuMemFree)                                                \
  X(cuMemHostRegister) X(cuMemHostAlloc) X(cuMemHostGetDevicePointer)                       \
  X(cuMemcpyHtoDAsync) X(cuMemcpy2DAsync) X(cuMemcpyDtoH) X(cuMemcpyDtoHAsync)              \
  X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamGetCtx)                                    \
  X(cuStreamWaitEvent) X(cuStreamSynchronize)                                               \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventQuery) X(cuEventSynchronize)
// clang-format on

/// The driver's functions, found at run time so that one build serves machines without it.
struct Driver {
#define LOADSTONE_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(*-macro-parentheses)
  LOADSTONE_DRIVER_CALLS(LOADSTONE_DECLARE)
#undef LOADSTONE_DECLARE
};

/// Opens and starts the driver, unless that has been done. Throws if it cannot.
void start_driver();
/// Once it has been started.
const Driver& driver() noexcept;

/// Throws unless it is success. `action` completes "the CUDA driver could not".
void check(CUresult result, const char* action);

/// Makes a context the thread's for a scope. New threads have none, and the caller's may be any.
class InContext {
 public:
  explicit InContext(CUcontext context) {
    check(driver().cuCtxPushCurrent(context), "use the device");
  }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    CUcontext popped = nullptr;
    driver().cuCtxPopCurrent(&popped);
  }
};

/// For destructors. If the context cannot be entered, as after a fork or during the exit, what it
/// held is out of reach or gone.
template <class Release>
void release_in(CUcontext context, Release release) noexcept {
  if (driver().cuCtxPushCurrent(context) != CUDA_SUCCESS) return;
  release();
  driver().cuCtxPopCurrent(&context);
}

struct Destroy {
  CUcontext context = nullptr;

  void operator()(CUevent event) const noexcept {
    release_in(context, [event] { driver().cuEventDestroy(event); });
  }
  void operator()(CUstream stream) const noexcept {
    release_in(context, [stream] {
      driver().cuStreamSynchronize(stream);
      driver().cuStreamDestroy(stream);
    });
  }
};
using Event = std::unique_ptr<CUevent_st, Destroy>;
using OwnedStream = std::unique_ptr<CUstream_st, Destroy>;

/// The context is the thread's. What these give may go on any thread.
Event make_event(CUcontext context);
OwnedStream make_stream(CUcontext context);

/// Sleeps until the work that the event follows has ended. Throws if that work failed.
void wait_for(const Event& event);

inline CUdeviceptr address_of(const std::byte* bytes) {
  return reinterpret_cast<std::uintptr_t>(bytes);
}

}  // namespace loadstone::device::cuda
