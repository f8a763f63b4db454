#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "schemes/encoder.h"

namespace loadstone::schemes {

struct SizeBudget {
  std::string place;       ///< The model, for messages.
  std::uint64_t size = 0;  ///< What the caller asked for.
  /// The part of that which is not the plan's to spend: the tensors that are not quantised and, for
  /// a file, an upper bound of its header and padding. It may exceed `size`.
  std::uint64_t spoken_for = 0;
};

/// Sets `wanted` and `dtype` in the rows that are not fixed, so that all the rows together take no
/// more than the budget leaves, and the model loses least. Returns the KL divergence that it
/// expects of those rows. Throws if they cannot fit. `threads` is as in `LoadOptions`.
double fit_to_size(std::span<PlannedTensor> plan, const SizeBudget& budget,
                   const ModelTraits& model, unsigned threads);

}  // namespace loadstone::schemes
