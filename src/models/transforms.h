#pragma once

#include "models/family.h"

// The ways in which a tensor's values differ between transformers and GGUF.

namespace loadstone::models {

/// GGUF has each value plus 1, in F32.
extern const Transform kAddOne;

/// llama.cpp's rope for Llama pairs neighbouring rows, where transformers' pairs the two halves of
/// a head. So in each head, GGUF has row `j` of the first half at `2j`, and of the second at `2j +
/// 1`. Rows move whole, so they may be of any dtype.
extern const Transform kInterleaveHeadHalves;

}  // namespace loadstone::models
