#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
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

  // These do what the flags of their names do in `loadstone diff`.

  /// Compares two conventions of one model, such as a folder and its GGUF, by the weights' decoded
  /// values. Dtypes may then differ, as with a tolerance.
  bool as_model = false;
  /// The order of the rows: `name`, or `error` for the greatest relative error first. If empty,
  /// A's names come in A's order, and then those that only B has.
  std::string sort{};
  std::optional<std::filesystem::path> html{};  ///< Also writes the result to this page.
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

/// `equal`, `only_in_a`, `values_differ` and so on.
LOADSTONE_API std::string_view to_string(DiffOutcome outcome);

/// What the two sides hold under one name.
struct TensorDiff {
  std::string name{};
  DiffOutcome outcome = DiffOutcome::Equal;
  /// Null on a side that lacks the name. They have no `location`, and where they are otherwise the
  /// same, both point to one object. A weight that was decoded has the dtype and the shape of its
  /// values, and its scheme in `quantization`.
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
  /// The norm of B - A over the norm of A, if the values were compared. It is infinite if only A
  /// is all zeros, or for a NaN or an Inf that the other side does not match.
  std::optional<double> relative_error{};
  /// Of the angle between the two. Absent too if either has no direction, as zeros have none.
  std::optional<double> cosine{};
  /// Such as `q_proj`, for a known family. Otherwise it is the module's name within its layer.
  std::string role{};
  int layer = -1;  ///< If the tensor is in none, -1.
};

/// The figures of several tensors, taken as one long vector on each side. Only floating-point
/// values that were compared count, and not the codes and scales of a weight that was not decoded.
struct DiffSum {
  /// What names have before a layer's number, such as `model.layers`. Empty outside the layers.
  std::string layer_list{};
  int layer = -1;      ///< If the sum is not of one layer, -1.
  std::string role{};  ///< Empty if the sum is not of one role.
  std::uint64_t tensor_count = 0;
  double relative_error = 0;
  std::optional<double> cosine{};
};

/// A metadata key that only one side has, or whose two values differ even as text.
struct MetadataDiff {
  std::string key{};
  std::optional<MetadataValue> a{};
  std::optional<MetadataValue> b{};
};

struct DiffResult {
  bool equal = false;  ///< Whether every tensor's outcome is `Equal`. Metadata does not count.
  std::vector<TensorDiff> tensors{};     ///< A row for each name that either side has.
  std::vector<MetadataDiff> metadata{};  ///< Sorted by key.
  DiffSum total{};
  DiffSum changed{};  ///< Of those among them whose error is not 0.
  std::vector<DiffSum> layers{};
  std::vector<DiffSum> roles{};
  std::vector<DiffSum> layer_roles{};  ///< Each role in each layer, role by role.
  std::string note{};  ///< Empty, or a sentence that says why `as_model` would compare them better.
};

/// Compares two checkpoints by name, as `loadstone diff` does. Their order, sharding and formats do
/// not matter. The memory that it takes does not depend on the size of the tensors.
LOADSTONE_API DiffResult diff(const Input& a, const Input& b, const DiffOptions& options = {});

}  // namespace loadstone
