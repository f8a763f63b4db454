#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "loadstone/checkpoint.h"
#include "loadstone/convert.h"
#include "loadstone/export.h"
#include "loadstone/open.h"

namespace loadstone {

struct AverageOptions {
  /// One for each checkpoint. They need not add up to 1, and may be negative. If empty, the mean.
  std::vector<double> weights{};
  /// What the sums are rounded to. By default, each tensor's dtype in the first checkpoint.
  std::optional<DType> dtype{};
};

/// A lazy view of the weighted sum, which is worked out in F32 and rounded once. It has the names,
/// the metadata and the side files of the first checkpoint. Quantised weights are decoded. Tensors
/// that are no floats are the first's: they are compared now, with a warning if they differ.
/// Throws one error for all the names and shapes that do not match.
LOADSTONE_API Checkpoint average(const std::vector<Checkpoint>& checkpoints,
                                 const AverageOptions& options = {});

/// `convert` for the weighted sum of the sources, as `loadstone average` does it. `root`, `include`
/// and `exclude` apply to each source, before they are matched.
LOADSTONE_API ConvertResult convert_average(const std::vector<Input>& sources,
                                            const std::vector<double>& weights,
                                            const std::filesystem::path& destination,
                                            const ConvertOptions& options = {});

}  // namespace loadstone
