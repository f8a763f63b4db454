#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "loadstone/cxx20.h"
#include "loadstone/export.h"

namespace loadstone {

/// Why an operation failed. The numbers never change; new codes are added at the end.
enum class ErrorCode : std::uint8_t {
  InvalidArgument = 1,  ///< The call is wrong, whatever the files hold.
  FileNotFound = 2,     ///< A file, a folder or a shard does not exist.
  FileExists = 3,       ///< The destination exists, and `overwrite` is off.
  Io = 4,               ///< The system refused a read or a write; see `Error::system_code`.
  UnknownFormat = 5,    ///< The content is no checkpoint that Loadstone reads.
  Truncated = 6,        ///< The file is empty, or shorter than its header says.
  Malformed = 7,        ///< The file breaks its format's rules.
  Unsupported = 8,    ///< A dtype, quantisation scheme, device or format cannot do what was asked.
  LimitExceeded = 9,  ///< One of `Limits`.
  OutOfMemory = 10,
  TensorNotFound = 11,
  DuplicateName = 12,
  ShapeMismatch = 13,
  ValueOutOfRange = 14,  ///< A value does not fit the integer dtype, or cannot be quantised.
  FileChanged = 15,      ///< The file was modified after it was opened.
  Cancelled = 16,
  TensorUnused = 17,  ///< A checkpoint holds tensors that its model did not ask for.
  Device = 18,        ///< A GPU or its driver is missing, or failed.
  Network = 19,  ///< A server could not be reached, kept failing, or limits the rate of requests.
  AccessDenied = 20,  ///< A server refused the credentials, or wants some.
};

/// The library's one exception type. `what()` gives the place, the fault, and the remedy if any.
/// An exception from the caller's own callback, `Source` or `Sink` passes through unchanged.
/// So does `std::bad_alloc`, if the heap runs out.
class LOADSTONE_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message, int system_code = 0)
      : std::runtime_error(message), code_(code), system_code_(system_code) {}

  ErrorCode code() const noexcept { return code_; }
  /// The `errno` behind the error, or 0.
  int system_code() const noexcept { return system_code_; }

 private:
  ErrorCode code_;
  int system_code_;
};

/// The numbers never change; new codes are added at the end.
enum class WarningCode : std::uint8_t {
  Nonstandard = 1,  ///< The file breaks a rule of its format, but its meaning is clear.
  Ignored = 2,      ///< A file or a metadata value was passed over.
  Overflow = 3,     ///< A cast turned finite values into Inf or NaN.
  Waiting = 4,      ///< A wait of 5 s or more for a server begins, as for a rate limit.
};

/// Something that the user should hear about, though the operation went on.
struct Warning {
  WarningCode code = WarningCode::Nonstandard;
  std::string message{};

  bool operator==(const Warning&) const = default;
};

}  // namespace loadstone
