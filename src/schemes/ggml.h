#pragma once

#include <span>

#include "loadstone/metadata.h"
#include "schemes/encoder.h"

// What llama.cpp asks of the dtypes of a GGUF model.

namespace loadstone::schemes {

/// The key by which metadata is that of a GGUF model, and names its architecture.
inline constexpr const char* kGgufArchitecture = "general.architecture";
/// The key under which a GGUF model names the dtype, or the mix, of most of its weights.
inline constexpr const char* kGgufFileType = "general.file_type";

/// Whether ggml computes with this tensor only if it is F32.
bool ggml_needs_f32(const TensorInfo& info, WeightClass kind);

/// Names the dtype of a GGUF model that is mostly unquantised. A mix of blocks keeps its name.
void set_plain_file_type(Metadata& metadata, std::span<const TensorInfo> tensors);

}  // namespace loadstone::schemes
