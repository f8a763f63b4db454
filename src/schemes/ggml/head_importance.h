#pragma once

#include "engine/catalog.h"
#include "schemes/encoder.h"
#include "schemes/ggml/importance.h"

namespace loadstone::schemes {

/// Estimates the importance of the head's columns, which llama-imatrix leaves out by default. The
/// head's input is the final norm's output, so that norm's weights tell much of it. The rest is
/// which channels are large before the norm, and `measured` shows that at the last layer's MLP.
///
/// `measured` may be null. The result is as `PlannedTensor::importance`, and null unless `model` is
/// a GGUF model with a final norm.
engine::StepPtr estimate_head_importance(const engine::Catalog& model, const ModelTraits& traits,
                                         std::int64_t columns, const ImportanceMatrix* measured);

}  // namespace loadstone::schemes
