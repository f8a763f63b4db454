#pragma once

#include <cstdint>

#include "engine/steps/step.h"

// The steps by which llama.cpp's tensors differ from transformers'.

namespace loadstone::models::gguf {

/// Within each head of the first axis, row `j` of the first half goes to `2j`, and row `j` of the
/// second half to `2j + 1`. Rows move whole, so they may be of any dtype.
engine::StepPtr interleave_halves_step(const engine::StepPtr& input, std::int64_t head_dim);
/// The reverse.
engine::StepPtr separate_halves_step(const engine::StepPtr& input, std::int64_t head_dim);

/// Each value plus `addend`, in F32.
engine::StepPtr add_step(const engine::StepPtr& input, float addend);

}  // namespace loadstone::models::gguf
