#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <vector>

#include "loadstone/export.h"
#include "loadstone/open.h"
#include "loadstone/options.h"

namespace loadstone {

/// The fields mean what they do in `OpenOptions` and `LoadOptions`.
struct VerifyOptions {
  std::string format{};
  Limits limits{};
  unsigned threads = 0;
  ProgressCallback progress{};
  std::stop_token stop{};
  WarningCallback on_warning{};
};

/// How many of one tensor's values are NaN, and how many are infinite.
struct NonFinite {
  std::string name{};
  std::uint64_t nan = 0;
  std::uint64_t inf = 0;

  bool operator==(const NonFinite&) const = default;
};

struct VerifyResult {
  bool ok = false;  ///< Whether `problems` is empty. NaN and Inf are legal values.
  std::vector<std::string> problems{};
  /// The tensors that hold any NaN or Inf, in the checkpoint's order.
  std::vector<NonFinite> non_finite{};

  // Totals over the whole checkpoint.

  std::uint64_t nan = 0;
  std::uint64_t inf = 0;
  std::uint64_t tensor_count = 0;
  std::uint64_t bytes = 0;
};

/// Checks every rule of the format and reads every byte, in bounded memory, as `loadstone verify`
/// does. Whatever would make a load fail is thrown, a wrong CRC included; what a load would
/// tolerate is among the problems. A source that is a `Checkpoint` is not opened again, so its
/// archives' CRCs are checked as its own `OpenOptions::verify_checksums` said.
LOADSTONE_API VerifyResult verify(const Input& source, const VerifyOptions& options = {});

}  // namespace loadstone
