#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "loadstone/c.h"
#include "loadstone/error.h"
#include "loadstone/stop.h"

// What every function does as it crosses from C: errors, null pointers, and structs with a size.

namespace loadstone::capi {

/// Turns the exception that is being handled into a status.
loadstone_status report_exception(loadstone_error* error) noexcept;

/// What `loadstone_set_stop_check` has set on this thread, or null.
std::unique_ptr<StopCheck> callers_stop_check();

template <class Work>
loadstone_status guarded(loadstone_error* error, Work work) noexcept {
  try {
    const std::unique_ptr<StopCheck> check = callers_stop_check();
    work();
    return LOADSTONE_OK;
  } catch (...) {
    return report_exception(error);
  }
}

[[noreturn]] void fail_argument(const std::string& message);

inline void check_index(std::size_t index, std::size_t count) {
  if (index < count) return;
  fail_argument("there is no index " + std::to_string(index) + " among " + std::to_string(count));
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail_argument(std::string(name) + " is NULL");
  return *pointer;
}

inline std::string text(const char* given, const char* name) { return &required(given, name); }

template <class T>
std::span<T> items(T* first, std::size_t count, const char* name) {
  return count == 0 ? std::span<T>() : std::span(&required(first, name), count);
}

std::vector<std::string> texts(const char* const* first, std::size_t count, const char* name);

/// Sets `*out` to a new handle over what `make` gives, or on failure to null.
template <class Handle, class Make>
loadstone_status giving(Handle** out, loadstone_error* error, Make make) noexcept {
  return guarded(error, [&] {
    required(out, "out") = nullptr;
    *out = new Handle{make()};  // NOLINT(bugprone-unhandled-exception-at-new): `guarded` has it.
  });
}

/// Throws if the caller forgot to set it.
std::size_t size_of(const void* sized);

/// The caller's struct, which may be older or newer than ours, or null.
template <class Sized>
Sized taken(const Sized* given) {
  Sized ours{};
  if (given == nullptr) return ours;
  const std::span bytes(reinterpret_cast<const char*>(given), size_of(given));
  const std::size_t shared = std::min(bytes.size(), sizeof ours);
  if (std::ranges::any_of(bytes.subspan(shared), [](char byte) { return byte != 0; })) {
    throw Error(ErrorCode::Unsupported, "a struct sets fields that this version does not know");
  }
  std::memcpy(&ours, given, shared);
  return ours;
}

/// Fills as much of the caller's struct as both versions have.
template <class Sized>
void give(Sized ours, Sized* out) {
  ours.size = size_of(&required(out, "out"));
  std::memcpy(out, &ours, std::min(ours.size, sizeof ours));
}

/// The view is empty, or ends where its string does.
inline loadstone_text borrowed(std::string_view view) {
  return {view.empty() ? "" : view.data(),
          view.size()};  // NOLINT(bugprone-suspicious-stringview-data-usage)
}

/// What a callback left in its error, which it need not have ended with a NUL.
inline std::string message_in(const loadstone_error& error) {
  return {error.message, strnlen(error.message, sizeof error.message)};
}

/// Calls the caller's release function once, when the last that needs its memory has gone.
class Lease {
 public:
  Lease(loadstone_release_fn release, void* user) noexcept : release_(release), user_(user) {}
  Lease(Lease&& other) noexcept
      : release_(std::exchange(other.release_, nullptr)), user_(other.user_) {}
  Lease& operator=(Lease&&) = delete;
  ~Lease() {
    if (release_ != nullptr) release_(user_);
  }

 private:
  loadstone_release_fn release_;
  void* user_;
};

}  // namespace loadstone::capi
