#include "device/cuda/driver.h"

#include "core/messages.h"
#include "io/system/system.h"

namespace loadstone::device::cuda {
namespace {

constinit Driver started_driver;

template <class Function>
void find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(io::system::find_symbol(library, name));
  if (function != nullptr) return;
  fail(ErrorCode::Device, "the CUDA driver has no {}; install a newer one", name);
}

void check_with(const Driver& calls, CUresult result, const char* action) {
  if (result == CUDA_SUCCESS) return;
  const char* cause = nullptr;
  calls.cuGetErrorString(result, &cause);
  fail(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorCode::OutOfMemory : ErrorCode::Device,
       "the CUDA driver could not {}: {} (error {})", action, cause != nullptr ? cause : "failed",
       static_cast<int>(result));
}

Driver open_driver() {
  std::string fault;
  void* library = io::system::load_cuda_driver(fault);
  if (library == nullptr) {
    fail(ErrorCode::Device, "there is no CUDA driver ({}); install NVIDIA's, or load on the cpu",
         fault);
  }
  Driver calls;
#define LOADSTONE_TEXT(name) #name
#define LOADSTONE_FIND(name) find(library, LOADSTONE_TEXT(name), calls.name);
  LOADSTONE_DRIVER_CALLS(LOADSTONE_FIND)
#undef LOADSTONE_FIND
#undef LOADSTONE_TEXT
  check_with(calls, calls.cuInit(0), "start");
  return calls;
}

}  // namespace

void start_driver() {
  [[maybe_unused]] static const bool is_started = (started_driver = open_driver(), true);
}

const Driver& driver() noexcept { return started_driver; }

void check(CUresult result, const char* action) { check_with(driver(), result, action); }

Event make_event(CUcontext context) {
  CUevent event = nullptr;
  // By default a waiting thread spins, on a core that another could be reading with.
  constexpr unsigned kFlags = CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC;
  check(driver().cuEventCreate(&event, kFlags), "make an event");
  return {event, Destroy{context}};
}

OwnedStream make_stream(CUcontext context) {
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "make a stream");
  return {stream, Destroy{context}};
}

void wait_for(const Event& event) {
  check(driver().cuEventSynchronize(event.get()), "finish a copy");
}

}  // namespace loadstone::device::cuda
