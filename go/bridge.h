/* What Go cannot say itself: C function pointers, integers as `user`, and a thread's own variable.
 */
#ifndef LOADSTONE_GO_BRIDGE_H
#define LOADSTONE_GO_BRIDGE_H

#include <loadstone/c.h>

/* Makes this the call that the thread's callbacks go to, and gives the one before. A scope keeps
 * its callbacks for life, so their `user` could not tell which call's context to ask. */
uintptr_t loadstone_go_enter(uintptr_t call);

int loadstone_go_progress(void* user, uint64_t done, uint64_t total);
void loadstone_go_warning(void* user, int32_t code, const char* message);
loadstone_status loadstone_go_make(void* user, const loadstone_scope* scope, int is_real,
                                   loadstone_error* error);

loadstone_status loadstone_go_open_bytes(const void* data, size_t count, uintptr_t pinner,
                                         const loadstone_open_options* options,
                                         loadstone_checkpoint** out, loadstone_error* error);
loadstone_status loadstone_go_open_reader(const char* name, uint64_t bytes, uintptr_t reader,
                                          const loadstone_open_options* options,
                                          loadstone_checkpoint** out, loadstone_error* error);

#endif
