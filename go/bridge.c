#include "bridge.h"

#include "_cgo_export.h"

static _Thread_local uintptr_t current_call;

static int is_cancelled(void* call) { return loadstoneGoCheck((uintptr_t)call); }

uintptr_t loadstone_go_enter(uintptr_t call) {
  const uintptr_t before = current_call;
  current_call = call;
  loadstone_set_stop_check(call != 0 ? is_cancelled : NULL, (void*)call);
  return before;
}

int loadstone_go_progress(void* user, uint64_t done, uint64_t total) {
  (void)user;
  return loadstoneGoProgress(current_call, done, total);
}

void loadstone_go_warning(void* user, int32_t code, const char* message) {
  (void)user;
  loadstoneGoWarning(current_call, code, (char*)message);
}

loadstone_status loadstone_go_make(void* user, const loadstone_scope* scope, int is_real,
                                   loadstone_error* error) {
  (void)user;
  (void)error;
  return loadstoneGoMake(current_call, (loadstone_scope*)scope, is_real);
}

static int read_at(void* user, uint64_t offset, void* out, size_t count, loadstone_error* error) {
  return loadstoneGoRead((uintptr_t)user, offset, out, count, error);
}

static void release(void* user) { loadstoneGoRelease((uintptr_t)user); }

loadstone_status loadstone_go_open_bytes(const void* data, size_t count, uintptr_t pinner,
                                         const loadstone_open_options* options,
                                         loadstone_checkpoint** out, loadstone_error* error) {
  return loadstone_open_bytes(data, count, release, (void*)pinner, options, out, error);
}

loadstone_status loadstone_go_open_reader(const char* name, uint64_t bytes, uintptr_t reader,
                                          const loadstone_open_options* options,
                                          loadstone_checkpoint** out, loadstone_error* error) {
  const loadstone_source source = {sizeof source, name, bytes, read_at, release, (void*)reader};
  return loadstone_open_source(&source, options, out, error);
}
