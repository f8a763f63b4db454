#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>

#include "support/syscall_faults.h"

namespace loadstone::test {

struct Outcome {
  bool threw = false;
  bool could_remove = true;  ///< False if an `unlink` was failed.
};

/// Only `run` meets faults.
struct Trial {
  std::function<void()> prepare = [] {};
  std::function<void()> run{};
  /// Judges what `run` made, and lets go of all that it and `prepare` hold.
  std::function<void(Outcome)> check{};
  /// What the file system always refuses.
  SyscallFaults::Decide refuse{};
};

/// How many runs met their first fault in each call, by its name, or in `new`.
using FaultCounts = std::map<std::string, std::size_t, std::less<>>;

/// Both repeat the trial with a fault at its 1st, 2nd, 3rd... step: at that one alone, and from
/// there on. They expect it to succeed or to throw an exception that tells the true cause, and to
/// leak no thread, descriptor, mapping or byte. LOADSTONE_FAULT_STRIDE=k takes every kth
/// allocation.
FaultCounts fail_each_allocation(const Trial& trial);
FaultCounts fail_each_call(const Trial& trial);

inline FaultCounts fail_everything(const Trial& trial) {
  FaultCounts counts = fail_each_call(trial);
  counts.merge(fail_each_allocation(trial));
  return counts;
}

}  // namespace loadstone::test
