#pragma once

#include <loadstone/stop.h>
#include <nanobind/nanobind.h>

#include <chrono>
#include <exception>
#include <memory>
#include <thread>
#include <type_traits>
#include <utility>

// Taking and releasing the GIL, and calling Python, in ways that survive the interpreter's exit.
//
// Before 3.14, a daemon thread that wants the GIL during the exit is ended by `pthread_exit`.
// Unwinding C++ frames in that way aborts the process, so such a thread sleeps for good instead, as
// it does from 3.14 on. nanobind's own guards and calls do not do this.

namespace loadstone::python {

namespace nb = nanobind;

[[noreturn]] inline void sleep_for_good() {
  for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
}

/// Calls a function of Python's C API, which throws nothing but the unwinding of `pthread_exit`.
template <class Function, class... Arguments>
auto unless_exiting(Function function, Arguments... arguments) {
  try {
    return function(arguments...);
  } catch (...) {
    sleep_for_good();
  }
}

/// Holds the GIL for a scope, on any thread.
class Gil {
 public:
  Gil() {
    if (Py_IsInitialized() == 0 && PyGILState_GetThisThreadState() == nullptr) sleep_for_good();
    state_ = unless_exiting(PyGILState_Ensure);
  }
  Gil(const Gil&) = delete;
  Gil& operator=(const Gil&) = delete;
  ~Gil() { unless_exiting(PyGILState_Release, state_); }

 private:
  PyGILState_STATE state_;
};

/// Releases the GIL for a scope.
class NoGil {
 public:
  NoGil() = default;
  NoGil(const NoGil&) = delete;
  NoGil& operator=(const NoGil&) = delete;
  ~NoGil() { unless_exiting(PyEval_RestoreThread, state_); }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// Takes a new reference from the C API, where null means an exception.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// Calls Python code, with the GIL held.
template <class... Arguments>
nb::object call(nb::handle function, Arguments&&... arguments) {
  const nb::tuple all = nb::make_tuple(std::forward<Arguments>(arguments)...);
  return checked(unless_exiting(PyObject_CallObject, function.ptr(), all.ptr()));
}

/// Lets Python handle signals, calls `check_stop` if there is one, and gives what either raised.
inline std::exception_ptr raised_by_signals_or(nb::handle check_stop) noexcept {
  const Gil gil;
  try {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (check_stop.is_valid() && !check_stop.is_none()) call(check_stop);
    return nullptr;
  } catch (const std::exception&) {
    return std::current_exception();
  }
}

/// Gives `work()`, which calls the library. An exception from a signal's handler or from
/// `check_stop` stops the work, and is thrown in the place of its outcome.
template <class Work>
auto without_gil(Work&& work, nb::handle check_stop = {}) {
  std::exception_ptr raised;
  const auto run = [&] {
    const NoGil released;
    const StopCheck check([&] { return bool(raised = raised_by_signals_or(check_stop)); });
    return std::forward<Work>(work)();
  };
  try {
    if constexpr (std::is_void_v<decltype(run())>) {
      if (run(); !raised) return;
    } else {
      if (auto result = run(); !raised) return result;
    }
  } catch (const std::exception&) {
    if (!raised) throw;
  }
  std::rethrow_exception(raised);
}

inline nb::object import_module(const char* module) {
  return checked(unless_exiting(PyImport_ImportModule, module));
}

/// A Python object that C++ may copy and drop on any thread, with or without the GIL.
using Shared = std::shared_ptr<PyObject>;

inline Shared share(nb::object object) {
  return {object.release().ptr(), [](PyObject* held) {
            if (!nb::is_alive()) return;  // The interpreter has gone, and the object with it.
            const Gil gil;
            unless_exiting(Py_DecRef, held);
          }};
}

}  // namespace loadstone::python
