#include "boundary.h"

namespace loadstone::capi {
namespace {

thread_local int (*threads_should_stop)(void*) = nullptr;
thread_local void* threads_stop_user = nullptr;

}  // namespace

std::unique_ptr<StopCheck> callers_stop_check() {
  if (threads_should_stop == nullptr) return nullptr;
  return std::make_unique<StopCheck>(
      [ask = threads_should_stop, user = threads_stop_user] { return ask(user) != 0; });
}

}  // namespace loadstone::capi

void loadstone_set_stop_check(int (*should_stop)(void*), void* user) {
  loadstone::capi::threads_should_stop = should_stop;
  loadstone::capi::threads_stop_user = user;
}
