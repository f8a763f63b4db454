#pragma once

#include <fmt/core.h>

#include <string>
#include <unordered_set>
#include <utility>

#include "loadstone/checkpoint.h"
#include "loadstone/options.h"

namespace loadstone::ops {

/// Passes a job's warnings to the caller's callback, which may be empty. Each text is passed once,
/// although many tensors may cause it and every view repeats the warnings of its source.
class JobWarnings {
 public:
  explicit JobWarnings(WarningCallback callback) : callback_(std::move(callback)) {}

  void report(const Warning& warning) {
    if (callback_ && reported_.insert(warning.message).second) callback_(warning);
  }

  void report_all_of(const Checkpoint& checkpoint) {
    for (const Warning& warning : checkpoint.warnings()) report(warning);
  }

  /// Reports a warning of the job's own, which has the code `Ignored`.
  template <class... Args>
  void warn(fmt::format_string<Args...> format, Args&&... args) {
    report({WarningCode::Ignored, fmt::format(format, std::forward<Args>(args)...)});
  }

 private:
  WarningCallback callback_;
  std::unordered_set<std::string> reported_;
};

}  // namespace loadstone::ops
