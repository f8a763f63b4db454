// The stand-in driver's streams and events.

#include "state.h"

using namespace stand_in;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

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
        [mark = event->mark] { mark.queue->run_to(mark.position); });
    return CUDA_SUCCESS;
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
  return in_context([&] {
    resolved(stream)->queue->work.emplace_back([=] { function(argument); });
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return in_context([&] {
    if (resolved(stream) == nullptr) return fault("an unknown stream is waited for");
    const Mark end{resolved(stream)->queue};
    if (!end.is_reached()) ++state().counts.spins;
    reach(end);
    return CUDA_SUCCESS;
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return fallible([&] {
    state().events.insert(*event =
                              new CUevent_st{current(), (flags & CU_EVENT_BLOCKING_SYNC) != 0});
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
    event->mark = {resolved(stream)->queue};
    return CUDA_SUCCESS;
  });
}

CUresult cuEventQuery(CUevent event) {
  return locked([&] {
    if (!state().events.contains(event)) return fault("an unknown event is asked about");
    // With no rate to go by, work ends once in a while, so that polling gets somewhere.
    const bool has_ended = state().machine.link_rate != 0 ? Clock::now() >= event->mark.ends_at
                                                          : ++state().queries % 32 == 0;
    if (has_ended) event->mark.queue->run_to(event->mark.position);
    return event->mark.is_reached() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return locked([&] {
    if (!state().events.contains(event)) return fault("an unknown event is waited for");
    if (!event->blocks && !event->mark.is_reached()) ++state().counts.spins;
    reach(Mark(event->mark));
    return CUDA_SUCCESS;
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
