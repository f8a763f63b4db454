#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "schemes/encoder.h"
#include "schemes/ggml/importance.h"
#include "schemes/ggml/mixes.h"

// Decides the dtype of every matrix before any is encoded.

namespace loadstone::schemes {

struct PlanInputs {
  const EncoderRequest& request;
  const Mix* mix;                      ///< Null if the dtypes are to fit `request.options.size`.
  const ImportanceMatrix* importance;  ///< May be null.
  const engine::Catalog& model;        ///< All its tensors, decoded. It takes the warnings.
  std::span<const TakenWeight> weights;
  std::uint64_t other_bytes;  ///< Of the tensors that are not among `weights`.
};

/// A row for each of the weights, with no `result` yet. Throws if one lacks the importance that its
/// dtype needs.
std::vector<PlannedTensor> plan_dtypes(const PlanInputs& inputs);

/// The dtype that a rule of `QuantizeOptions::tensor_type` names. Throws unless it is written.
DType dtype_of_rule(const TensorTypeRule& rule);

}  // namespace loadstone::schemes
