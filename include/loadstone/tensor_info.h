#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "loadstone/dtype.h"

namespace loadstone {

/// Where a tensor's bytes lie, row-major and in one piece.
struct Location {
  std::size_t source = 0;    ///< An index into `Checkpoint::sources`.
  std::uint64_t offset = 0;  ///< From the start of that source.
};

/// What is known of a tensor without reading it. A view reports what it will deliver.
struct TensorInfo {
  std::string name{};
  DType dtype = DType::Unknown;
  Shape shape{};
  std::uint64_t bytes = 0;
  /// Absent if a view computes the tensor, it came from a `TensorMap`, or it is stored otherwise.
  std::optional<Location> location{};
  /// The scheme (`scaled FP8`, `GPTQ`), if this is a weight with scales beside it, or one of those.
  /// The library's own texts last as long as the program.
  std::string_view quantization{};
  /// The file's word for a dtype that is `Unknown`.
  std::string unknown_dtype{};

  std::string_view dtype_name() const {
    return dtype == DType::Unknown ? std::string_view(unknown_dtype) : to_string(dtype);
  }
};

/// A box of a tensor that one rank of a training run has saved. DeepSpeed cuts a tensor's values
/// laid end to end, so its boxes have one axis.
struct StoredPart {
  std::string source{};  ///< The file's name.
  Shape offsets{};
  Shape shape{};
};

}  // namespace loadstone
