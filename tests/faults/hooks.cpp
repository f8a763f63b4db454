#include "faults/hooks.h"

#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/stat.h>
#include <zlib.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>

#include "support/syscall_faults.h"

namespace loadstone::test {
namespace hooks {

// Relaxed, so that they hide no race from ThreadSanitizer.
constexpr auto kRelaxed = std::memory_order_relaxed;
std::atomic<std::size_t> asked;
std::atomic<std::size_t> first_failed;
std::atomic<std::size_t> last_failed;  // 0 while none fails.
std::atomic<std::int64_t> live_bytes;

std::int64_t size_of(void* block) { return static_cast<std::int64_t>(malloc_usable_size(block)); }

void* take(std::size_t size, std::align_val_t alignment = std::align_val_t{16}) noexcept {
  if (last_failed.load(kRelaxed) != 0 && !SyscallFaults::is_intercepting()) {
    const std::size_t nth = asked.fetch_add(1, kRelaxed) + 1;
    if (nth >= first_failed.load(kRelaxed) && nth <= last_failed.load(kRelaxed)) return nullptr;
  }
  void* block = nullptr;
  if (posix_memalign(&block, static_cast<std::size_t>(alignment), size) != 0) return nullptr;
  live_bytes.fetch_add(size_of(block), kRelaxed);
  return block;
}

void* or_throw(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

void give_back(void* block) noexcept {
  if (block == nullptr) return;
  live_bytes.fetch_sub(size_of(block), kRelaxed);
  std::free(block);
}

z_streamp on_our_heap(z_streamp stream) {
  stream->zalloc = [](void*, uInt count, uInt size) { return take(std::size_t{count} * size); };
  stream->zfree = [](void*, void* block) { give_back(block); };
  return stream;
}

bool refused(std::string_view name, std::uint64_t size = 0) {
  const int error = SyscallFaults::intercept({.name = name, .size = size}).error;
  if (error != 0) errno = error;
  return error != 0;
}

}  // namespace hooks

void fail_allocations(std::size_t first, std::size_t last) {
  hooks::asked = 0;
  hooks::first_failed = first;
  hooks::last_failed = last;
}

std::size_t stop_failing_allocations() {
  hooks::last_failed = 0;
  return hooks::asked;
}

std::int64_t live_heap_bytes() { return hooks::live_bytes; }

}  // namespace loadstone::test

namespace hooks = loadstone::test::hooks;

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the linker's names.

#define REPLACE(New, Delete)                                                                     \
  void* New(size_t size) { return hooks::or_throw(hooks::take(size)); }                          \
  void* New(size_t size, std::align_val_t to) { return hooks::or_throw(hooks::take(size, to)); } \
  void* New(size_t size, const std::nothrow_t&) noexcept { return hooks::take(size); }           \
  void* New(size_t size, std::align_val_t to, const std::nothrow_t&) noexcept {                  \
    return hooks::take(size, to);                                                                \
  }                                                                                              \
  void Delete(void* block) noexcept { hooks::give_back(block); }                                 \
  void Delete(void* block, size_t) noexcept { hooks::give_back(block); }                         \
  void Delete(void* block, std::align_val_t) noexcept { hooks::give_back(block); }               \
  void Delete(void* block, size_t, std::align_val_t) noexcept { hooks::give_back(block); }       \
  void Delete(void* block, const std::nothrow_t&) noexcept { hooks::give_back(block); }          \
  void Delete(void* block, std::align_val_t, const std::nothrow_t&) noexcept {                   \
    hooks::give_back(block);                                                                     \
  }

REPLACE(operator new, operator delete)
REPLACE(operator new[], operator delete[])

LOADSTONE_WRAP(int, fstat, int fd, struct stat* status) {
  return hooks::refused("fstat") ? -1 : __real_fstat(fd, status);
}

LOADSTONE_WRAP(int, madvise, void* at, size_t size, int advice) {
  return hooks::refused("madvise") ? -1 : __real_madvise(at, size, advice);
}

LOADSTONE_WRAP(int, munmap, void* at, size_t size) {
  return hooks::refused("munmap", size) ? -1 : __real_munmap(at, size);
}

LOADSTONE_WRAP(DIR*, opendir, const char* path) {
  return hooks::refused("opendir") ? nullptr : __real_opendir(path);
}

LOADSTONE_WRAP(dirent*, readdir, DIR* folder) {
  return hooks::refused("readdir") ? nullptr : __real_readdir(folder);
}

LOADSTONE_WRAP(int, inflateInit2_, z_streamp stream, int bits, const char* version, int size) {
  return __real_inflateInit2_(hooks::on_our_heap(stream), bits, version, size);
}

LOADSTONE_WRAP(int, deflateInit2_, z_streamp stream, int level, int method, int bits, int memory,
               int strategy, const char* version, int size) {
  return __real_deflateInit2_(hooks::on_our_heap(stream), level, method, bits, memory, strategy,
                              version, size);
}

// The C++ runtime makes this call, out of the linker's reach. A sanitizer must still see it.
using StartThread = int(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);
extern "C" [[gnu::weak, gnu::visibility("default")]] StartThread __interceptor_pthread_create;

extern "C" [[gnu::visibility("default")]] int pthread_create(pthread_t* thread,
                                                             const pthread_attr_t* attributes,
                                                             void* (*run)(void*),
                                                             void* argument) noexcept {
  if (hooks::refused("pthread_create")) return errno;
  StartThread* next = __interceptor_pthread_create;
  if (next == nullptr) next = reinterpret_cast<StartThread*>(dlsym(RTLD_NEXT, "pthread_create"));
  return next(thread, attributes, run, argument);
}

// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)
