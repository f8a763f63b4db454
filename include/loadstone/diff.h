#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "loadstone/export.h"
#include "loadstone/metadata.h"
#include "loadstone/open.h"
#include "loadstone/options.h"
#include "loadstone/tensor_info.h"

namespace loadstone {

struct DiffOptions {
  /// Two values agree if `|a - b| <= atol + rtol * |b|`. If either tolerance is given, even as 0,
  /// dtypes may differ, and weights with scales beside them are decoded.
  std::optional<double> atol{};
  std::optional<double> rtol{};

  // These mean what they do in `OpenOptions` and `LoadOptions`, for both sides.

  std::string format{};
  Limits limits{};
  unsigned threads = 0;
  ProgressCallback progress{};  ///< Counts the bytes of A.
  std::stop_token stop{};
  WarningCallback on_warning{};
};

/// The numbers never change; new outcomes are added at the end.
enum class DiffOutcome : std::uint8_t {
  Equal = 0,  ///< All values agree, within the tolerance if there is one.
  OnlyInA = 1,
  OnlyInB = 2,
  ShapesDiffer = 3,
  DTypesDiffer = 4,  ///< Only without a tolerance. Values that can be decoded are compared too.
  ValuesDiffer = 5,
  NotCompared = 6,  ///< `TensorDiff::reason` says why.
};

/// What the two sides hold under one name.
struct TensorDiff {
  std::string name{};
  DiffOutcome outcome = DiffOutcome::Equal;
  /// Null on a side that lacks the name. They have no `location`, and where they are otherwise the
  /// same, both point to one object.
  std::shared_ptr<const TensorInfo> a{};
  std::shared_ptr<const TensorInfo> b{};
  std::uint64_t compared = 0;   ///< How many pairs of values were compared.
  std::uint64_t different = 0;  ///< How many of those are beyond the tolerance.
  Shape first_index{};  ///< Of the first different value in row-major order, if there is one.
  /// The greatest `|a - b|`, and the greatest `|a - b| / |b|`, within the tolerance or not. A NaN
  /// or an Inf that the other side does not match makes both infinite.
  double max_absolute = 0;
  double max_relative = 0;
  std::string reason{};
};

/// A metadata key that only one side has, or whose two values differ even as text.
struct MetadataDiff {
  std::string key{};
  std::optional<MetadataValue> a{};
  std::optional<MetadataValue> b{};
};

struct DiffResult {
  bool equal = false;  ///< Whether every tensor's outcome is `Equal`. Metadata does not count.
  /// A row for each name of A in its order, and then for each name that only B has.
  std::vector<TensorDiff> tensors{};
  std::vector<MetadataDiff> metadata{};  ///< Sorted by key.
};

/// Compares two checkpoints by name, as `loadstone diff` does. Their order, sharding and formats do
/// not matter. The memory that it takes does not depend on the size of the tensors.
LOADSTONE_API DiffResult diff(const Input& a, const Input& b, const DiffOptions& options = {});

}  // namespace loadstone
