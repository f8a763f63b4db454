#pragma once

#include <string_view>

#include "schemes/encoder.h"

// What llama.cpp asks of the dtypes of a GGUF model.

namespace loadstone::schemes {

/// The key by which metadata is that of a GGUF model, and names its architecture.
inline constexpr const char* kGgufArchitecture = "general.architecture";
/// Whether ggml computes with this tensor only if it is F32.
bool ggml_needs_f32(const TensorInfo& info, WeightClass kind);

/// Whether this name of llama-quantize's is that of a floating-point dtype.
bool is_plain_ggml_type(std::string_view type);

/// Throws if this is the name of one of ggml's dtypes that nothing is quantised to.
void refuse_if_only_read(std::string_view type);

}  // namespace loadstone::schemes
