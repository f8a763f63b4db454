#pragma once

#include "ops/lora/contents.h"

namespace loadstone::lora {

/// PEFT's task `SEQ_CLS` trains a new head on a language model or on a bare encoder. This gives
/// such a base the adapter's head and a classifier's config, and leaves its other heads out with a
/// warning. Any other base or adapter leaves the base as it is.
Checkpoint with_classifier_of(const Checkpoint& base, const AdapterContents& adapter);

}  // namespace loadstone::lora
