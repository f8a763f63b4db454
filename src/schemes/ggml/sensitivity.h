#pragma once

#include <span>
#include <vector>

#include "schemes/encoder.h"
#include "schemes/ggml/sampled_loss.h"

namespace loadstone::schemes {

/// For each matrix, the KL divergence that one unit of `SampledLoss::errors` is expected to add to
/// the model's predictions. `losses` has an answer for each row of `plan`. A matrix whose energy is
/// zero or not finite gets 0.
std::vector<double> divergence_per_error(std::span<const PlannedTensor> plan,
                                         std::span<const SampledLoss> losses,
                                         const ModelTraits& model);

}  // namespace loadstone::schemes
