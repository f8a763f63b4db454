#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/steps/step.h"

// Estimates what tensors would lose in several dtypes, by encoding and decoding some of their rows.
// The estimate leaves out bias correction, which gains about as much in one dtype as in another.

namespace loadstone::schemes {

struct LossQuestion {
  engine::StepPtr values;      ///< F32, with two or more axes, none of them empty.
  engine::StepPtr importance;  ///< Null, or as in `PlannedTensor`.
  std::vector<DType> dtypes;   ///< Each is one that `encoded_step` takes for these values.
  /// Whether the errors include what ggml loses by rounding the matrix's inputs, which depends on
  /// the matrix's dtype. That is known only with `importance`.
  bool rounds_inputs = false;
};

/// Sums over the sample, scaled up to the whole tensor. Each term is weighted by the importance of
/// its column, or by 1.
struct SampledLoss {
  double energy = 0;  ///< Of the squared values. It is not finite if one of them is not.
  /// Of the squared errors, for each dtype. Infinite for one that cannot hold the sample.
  std::vector<double> errors{};
};

/// How much of each tensor is looked at. It is always whole rows, and at least one.
struct Sampling {
  double share = 0;
  std::int64_t least_values = 0;
  std::int64_t most_values = 0;
  /// Into how many runs of rows, which are spread over the tensor, the sample is cut. Each is one
  /// read. There are more if a run would not fit the cache.
  std::int64_t runs = 1;
};

/// An answer for each question. They depend on nothing but the questions and the sampling. It holds
/// one run for each thread, and can be stopped. `threads` is as in `LoadOptions`.
std::vector<SampledLoss> sample_losses(std::span<const LossQuestion> questions,
                                       const Sampling& sampling, unsigned threads);

}  // namespace loadstone::schemes
