#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "loadstone/device.h"
#include "loadstone/dtype.h"
#include "loadstone/error.h"
#include "loadstone/export.h"
#include "loadstone/memory.h"
#include "loadstone/metadata.h"
#include "loadstone/tensor_info.h"

// Option structs are meant for designated initialisers.

namespace loadstone {

/// How a file's bytes reach memory. A source that is no file is always read.
enum class IoMode : std::uint8_t {
  Auto,    ///< `Read`, but `Direct` where filling the page cache would slow the load, or not fit.
  Read,    ///< Into memory of its own, with no tie to the file.
  Direct,  ///< The same, around the page cache where the file system allows it.
  Map,     ///< No copy where the bytes allow it. Truncating a mapped file raises SIGBUS.
};

/// Takes `auto`, `read`, `direct` or `map`.
LOADSTONE_API IoMode parse_io_mode(std::string_view name);
LOADSTONE_API std::string_view to_string(IoMode mode);

/// In bytes of output. The last report of an operation has `done == total`.
struct Progress {
  std::uint64_t done = 0;
  std::uint64_t total = 0;
};

/// Runs on the calling thread, every few megabytes. Throwing from it stops the operation.
using ProgressCallback = std::function<void(const Progress&)>;
/// Runs on the calling thread.
using WarningCallback = std::function<void(const Warning&)>;

/// Gives at least `info.bytes` on the device, aligned for the dtype; or `Buffer()` to leave this
/// tensor's memory to Loadstone. Runs on the calling thread, and not for an empty or mapped one.
using Allocator = std::function<Buffer(const TensorInfo& info, Device device)>;

/// Each is checked before the memory beyond it is spent.
struct Limits {
  std::uint64_t header_bytes = 100'000'000;  ///< A safetensors or npy header.
  /// A JSON side file, a zip directory, or the memory for GGUF metadata, a pickle or an ONNX graph.
  std::uint64_t metadata_bytes = 512ULL << 20U;
  std::uint64_t tensors = 5'000'000;
  std::uint64_t files = 20'000;
  std::uint64_t rank = 64;
  std::uint64_t nesting = 128;
};

struct OpenOptions {
  /// `safetensors`, `gguf`, `pytorch`, `npy`, `npz` or `onnx`. If empty, the content decides.
  std::string format{};
  Limits limits{};
  /// Reads every member of a zip archive while opening, and checks its CRC. Without this, an npz
  /// array is checked once it has been read whole, and a PyTorch storage is not, as in torch.
  bool verify_checksums = false;
  std::stop_token stop{};  ///< A request ends a wait for a server with `ErrorCode::Cancelled`.
  /// Hears only of `WarningCode::Waiting`. The checkpoint keeps the other warnings of opening.
  WarningCallback on_warning{};
};

struct LoadOptions {
  std::optional<DType> dtype{};  ///< As `Checkpoint::cast`.
  Device device{};
  IoMode io = IoMode::Auto;
  unsigned threads = 0;  ///< If 0, from the CPUs that the process may use.
  ProgressCallback progress{};
  std::stop_token stop{};  ///< A request ends the operation with `ErrorCode::Cancelled`.
  WarningCallback on_warning{};
  /// A load that needs more is refused. If 0, what the machine and the container have available.
  std::uint64_t memory_limit = 0;
  Allocator allocator{};
  /// A `cudaStream_t` or `CUstream`, by default the null one. Copies to a device begin after the
  /// work that is queued on it. They have ended when a tensor is handed over, so any stream can
  /// use it.
  void* device_stream = nullptr;
  /// Each tensor that the library allocates on the cpu then begins on a page, and has the rest of
  /// its last page to itself. Metal needs that to wrap memory without a copy. Nothing is mapped.
  bool page_aligned = false;
};

struct SaveOptions {
  std::optional<Metadata> metadata{};  ///< Replaces the checkpoint's own.
  std::string format{};                ///< If empty, the path's extension, else `safetensors`.
  /// Bytes of tensors in each shard; a larger tensor gets a shard to itself. If 0, one file.
  std::uint64_t max_shard_size = 0;
  bool sync = true;       ///< Whether a path is on the disk when the save returns.
  bool overwrite = true;  ///< If false, a path that would replace anything is refused.
  /// Of tensors that are the same memory, write the first name in sorted order only, and record
  /// each other as `metadata[dropped] = kept`.
  bool write_tied_once = false;
  IoMode io = IoMode::Auto;  ///< How a lazy checkpoint is read.
  unsigned threads = 0;
  ProgressCallback progress{};
  std::stop_token stop{};
  WarningCallback on_warning{};
  bool compress = false;  ///< Deflates an npz. An error for any other format.
};

}  // namespace loadstone
